//! Operators that look back to one earlier value or total.

use std::marker::PhantomData;

use super::per_key::Step;
use super::ring::Ring;
use crate::engine::row_wise::better;
use crate::engine::vector::{Numeric, Value};

/// By a positive number of rows.
#[derive(Clone)]
pub struct Shift<T>(pub usize, pub PhantomData<T>);

impl<T: Value> Step for Shift<T> {
    type State = Ring<Option<T>>;
    type Input = (Option<T>, Option<T>);
    type Output = T;

    #[inline(always)]
    fn step(&self, ring: &mut Self::State, (value, fill): Self::Input) -> Option<T> {
        ring.push(value, self.0).unwrap_or(fill)
    }

    fn accepts(&self, ring: &Self::State) -> bool {
        ring.fits(self.0)
    }

    fn weight(ring: &Self::State) -> usize {
        ring.values().len()
    }
}

/// Over at most so many nulls.
#[derive(Clone)]
pub struct ForwardFill<T>(pub Option<u64>, pub PhantomData<T>);

impl<T: Value> Step for ForwardFill<T> {
    type State = (Option<T>, u64);
    type Input = Option<T>;
    type Output = T;

    #[inline(always)]
    fn step(&self, (last, nulls): &mut Self::State, value: Option<T>) -> Option<T> {
        *nulls += 1;
        if value.is_some() {
            (*last, *nulls) = (value, 0);
        }
        last.clone().filter(|_| self.0.is_none_or(|limit| *nulls <= limit))
    }
}

#[derive(Clone)]
pub struct First<T>(pub PhantomData<T>);

impl<T: Value> Step for First<T> {
    type State = Option<Option<T>>;
    type Input = Option<T>;
    type Output = T;

    #[inline(always)]
    fn step(&self, first: &mut Self::State, value: Option<T>) -> Option<T> {
        first.get_or_insert(value).clone()
    }
}

#[derive(Clone)]
pub struct Sum<T>(pub PhantomData<T>);

impl<T: Numeric> Step for Sum<T> {
    type State = T;
    type Input = Option<T>;
    type Output = T;

    #[inline(always)]
    fn step(&self, sum: &mut T, value: Option<T>) -> Option<T> {
        *sum = sum.plus(value?);
        Some(*sum)
    }
}

/// The greatest so far if true, and otherwise the least.
#[derive(Clone)]
pub struct Extreme<T>(pub bool, pub PhantomData<T>);

impl<T: Numeric> Step for Extreme<T> {
    type State = Option<T>;
    type Input = Option<T>;
    type Output = T;

    #[inline(always)]
    fn step(&self, best: &mut Option<T>, value: Option<T>) -> Option<T> {
        *best = better(
            *best,
            Some(value?),
            |best, value| if self.0 { best < value } else { best > value },
        );
        *best
    }
}

#[derive(Clone)]
pub struct Count;

impl Step for Count {
    type State = i64;
    type Input = bool;
    type Output = i64;

    #[inline(always)]
    fn step(&self, count: &mut i64, has_value: bool) -> Option<i64> {
        *count += i64::from(has_value);
        Some(*count)
    }
}
