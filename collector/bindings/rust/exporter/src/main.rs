//! `ringprof-exporter`, for `cargo install`. All of it is C, `main` too: see build.rs.

#![no_main]
