//! Private keys, the providers that sign with them, and the batching scheduler.
