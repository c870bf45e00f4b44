"""What a plugin sees: the extension points and what passes through them; profiles and the registry."""
