"""What a kernel's report says, read from its IR and its binary. `describe` is the way in."""
