"""What a hook's payload means, and what to answer."""
