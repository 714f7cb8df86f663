from ekshealth.cli.dialogue import rest_after


def test_repair_spends_at_most_a_quarter_of_its_time_listing_a_large_cluster():
    assert rest_after(pause=10, pass_seconds=20) == 60
    assert rest_after(pause=10, pass_seconds=0.2) == 10
