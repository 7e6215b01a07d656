"""The built-in backends. Each imports the SDK and its own library, nothing else of ours."""
