"""Finding out what a gymnax environment really does, and stepping it."""
