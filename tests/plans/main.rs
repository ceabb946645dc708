//! A plan is a pure function of a file, so these tests run no runtime and need no root.

mod arm64;
mod builds;
mod snapshot;
