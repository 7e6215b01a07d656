"""The gRPC services. They translate, and decide nothing."""
