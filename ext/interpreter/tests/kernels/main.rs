//! Runs small kernels through the public interface. One binary, so that it links once.

mod arithmetic;
mod clusters;
mod control;
mod cooperative;
mod faults;
mod global_races;
mod harness;
mod matrices;
mod memory;
mod mutation;
mod races;
mod rounding;
mod runtime;
mod splicing;
mod warps;
