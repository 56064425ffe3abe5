import gc

# Importing a framework makes a million objects that never die, and looking for garbage among them
# took an eighth of that time.
gc.set_threshold(200_000)
