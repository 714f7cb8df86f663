from ekshealth.cli import main

main()
