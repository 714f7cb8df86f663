"""Reading manifests and dumps: bytes to text, text to values, values to objects, objects to a bundle."""
