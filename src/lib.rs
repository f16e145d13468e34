//! TopN statistics: sort a window of rows by one column, keep the best and aggregate another.
//!
//! A [`window`] says which rows are visible, [`select`] which of them are chosen, and [`stat`] what
//! they add up to. [`batch`] runs the three over whole columns.
//!
//! A live query is a [`plan`] of [`operators`] over shared [`state`], which the [`engine`] runs and
//! a [`snapshot`] stores. A [`pipeline`] joins engines by [`bars`]. Only `plugin` knows of Polars or Python.

pub mod bars;
pub mod batch;
pub mod calendar;
pub mod column;
pub mod engine;
pub mod error;
pub mod keys;
pub mod operand;
pub mod operators;
mod pages;
pub mod pipeline;
pub mod plan;
#[cfg(feature = "plugin")]
mod plugin;
pub mod role;
pub mod select;
pub mod simd;
pub mod snapshot;
pub mod stat;
pub mod state;
mod threads;
pub mod top_rows;
pub mod vector;
pub mod window;
