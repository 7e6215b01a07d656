"""The provider, those who call it, and the bad luck that befalls them."""
