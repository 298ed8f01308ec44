"""The worker. It needs only torch, and is no part of the public interface."""
