//! Shared with the eBPF programs.
