"""`ksweep plot`. It is no part of the public interface."""
