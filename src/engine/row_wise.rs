//! The common row-wise operators, with the bits that Polars gives on a column of many rows.

use serde::Deserialize;

use super::vector::{Kind, Numeric, Value, Vector, with_kind};

/// Operands have one kind, except the condition of `Choose`. Booleans are 0 and 1.
#[derive(Clone, Copy, Debug, Deserialize)]
pub enum RowWise {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Less,
    LessOrEqual,
    Equal,
    And,
    Or,
    Not,
    IsNull,
    IsNan,
    IsFinite,
    Choose,
    FillNull,
    AtLeast,
    AtMost,
    Greatest,
    Least,
    Abs,
    Negate,
    Sign,
    Sqrt,
    Exp,
    Ln,
    Ln1p,
    Sin,
    Cos,
    Tanh,
    Floor,
    Ceil,
    Round {
        decimals: u32,
    },
    ToFloat,
    ToFloat32,
    ToInt,
    ToWide,
    /// Keeps an integer's low bits, as a narrower type would have.
    Wrap {
        bits: u32,
        signed: bool,
    },
}

impl RowWise {
    #[inline(always)]
    pub fn apply(self, inputs: &[&Vector], out: &mut Vector) {
        let (a, b) = (inputs[0], inputs[inputs.len() - 1]);
        macro_rules! numeric {
            ($type:ident => $body:expr) => {
                with_kind!(b.kind(), $type => $body, unreachable!("{self:?} is not planned for bytes"))
            };
        }
        let is_float = b.kind() == Kind::Float;
        match self {
            Self::Add => numeric!(T => binary(a, b, out, T::plus)),
            Self::Subtract => numeric!(T => binary(a, b, out, T::minus)),
            Self::Multiply if is_float => binary(a, b, out, |a: f64, b| a * b),
            Self::Multiply => binary(a, b, out, i64::wrapping_mul),
            Self::Divide => binary(a, b, out, |a: f64, b| a / b),
            Self::Power => binary(a, b, out, f64::powf),
            Self::Less => numeric!(T => binary(a, b, out, |a: T, b| i64::from(a.precedes(b)))),
            Self::LessOrEqual => {
                numeric!(T => binary(a, b, out, |a: T, b| i64::from(!b.precedes(a))))
            }
            Self::Equal => {
                with_kind!(a.kind(), T => binary(a, b, out, |a: T, b| i64::from(!(a.precedes(b) | b.precedes(a)))), {
                    let equal = |row: usize| (a.valid[row] && b.valid[row]).then(|| i64::from(a.bytes(row) == b.bytes(row)));
                    i64::write(out, a.rows(), (0..a.rows()).map(equal));
                })
            }
            Self::And => {
                optional(
                    a,
                    b,
                    out,
                    |a: Option<i64>, b| {
                        if a == Some(0) || b == Some(0) { Some(0) } else { a.and(b) }
                    },
                )
            }
            Self::Or => {
                optional(
                    a,
                    b,
                    out,
                    |a: Option<i64>, b| {
                        if a == Some(1) || b == Some(1) { Some(1) } else { a.and(b) }
                    },
                )
            }
            Self::Not => unary(a, out, |a: i64| a ^ 1),
            Self::IsNull => {
                i64::write(out, a.rows(), a.valid.iter().map(|&valid| Some(i64::from(!valid))))
            }
            Self::IsNan => unary(a, out, |a: f64| i64::from(a.is_nan())),
            Self::IsFinite => unary(a, out, |a: f64| i64::from(a.is_finite())),
            Self::Choose => with_kind!(b.kind(), T => {
                let rows = i64::read(a).zip(T::read(inputs[1])).zip(T::read(b));
                T::write(out, a.rows(), rows.map(|((condition, yes), no)| if condition == Some(1) { yes } else { no }));
            }),
            Self::FillNull => with_kind!(b.kind(), T => optional(a, b, out, Option::<T>::or)),
            Self::AtLeast => {
                numeric!(T => optional(a, b, out, |a: Option<T>, b| a.map(|a| b.filter(|&b| a < b).unwrap_or(a))))
            }
            Self::AtMost => {
                numeric!(T => optional(a, b, out, |a: Option<T>, b| a.map(|a| b.filter(|&b| a > b).unwrap_or(a))))
            }
            Self::Greatest => {
                numeric!(T => optional(a, b, out, |a, b| better(a, b, |a: T, b| a <= b)))
            }
            Self::Least => {
                numeric!(T => optional(a, b, out, |a, b| better(a, b, |a: T, b| a >= b)))
            }
            Self::Abs if is_float => unary(a, out, f64::abs),
            Self::Abs => unary(a, out, i64::wrapping_abs),
            Self::Negate if is_float => unary(a, out, |a: f64| -a),
            Self::Negate => unary(a, out, i64::wrapping_neg),
            Self::Sign if is_float => unary(a, out, |a: f64| if a == 0.0 { a } else { a.signum() }),
            Self::Sign => unary(a, out, i64::signum),
            Self::Sqrt => unary(a, out, f64::sqrt),
            Self::Exp => unary(a, out, f64::exp),
            Self::Ln => unary(a, out, f64::ln),
            Self::Ln1p => unary(a, out, f64::ln_1p),
            Self::Sin => unary(a, out, f64::sin),
            Self::Cos => unary(a, out, f64::cos),
            Self::Tanh => unary(a, out, f64::tanh),
            Self::Floor => unary(a, out, f64::floor),
            Self::Ceil => unary(a, out, f64::ceil),
            Self::Round { decimals } => {
                let scale = 10_u64.pow(decimals) as f64;
                unary(a, out, |a: f64| {
                    Some((a * scale).round_ties_even() / scale)
                        .filter(|rounded| rounded.is_finite())
                        .unwrap_or(a)
                });
            }
            Self::ToFloat => unary(a, out, |a: i64| a as f64),
            Self::ToFloat32 => unary(a, out, |a: f64| f64::from(a as f32)),
            Self::ToInt => unary(a, out, |a: f64| a as i64),
            Self::ToWide => unary(a, out, |a: i64| i128::from(a)),
            Self::Wrap { bits, signed: true } => {
                unary(a, out, |a: i64| a << (64 - bits) >> (64 - bits))
            }
            Self::Wrap { bits: 64, signed: false } => unary(a, out, |a: i128| i128::from(a as u64)),
            Self::Wrap { bits, signed: false } => unary(a, out, |a: i64| a & ((1 << bits) - 1)),
        }
    }
}

/// The value that is not beaten, where null and then NaN lose to everything.
#[inline(always)]
pub fn better<T: Numeric>(
    a: Option<T>,
    b: Option<T>,
    is_beaten: impl Fn(T, T) -> bool,
) -> Option<T> {
    match (a, b) {
        (Some(a), Some(b)) => Some(if is_beaten(a, b) || a.is_nan() { b } else { a }),
        _ => a.or(b),
    }
}

#[inline(always)]
fn unary<T: Numeric, U: Numeric>(a: &Vector, out: &mut Vector, operation: impl Fn(T) -> U) {
    let (values, valid) = U::blank(out, a.rows());
    valid.copy_from_slice(&a.valid);
    for (value, &a) in values.iter_mut().zip(T::slice(a)) {
        *value = operation(a);
    }
}

#[inline(always)]
fn binary<T: Numeric, U: Numeric>(
    a: &Vector,
    b: &Vector,
    out: &mut Vector,
    operation: impl Fn(T, T) -> U,
) {
    let (values, valid) = U::blank(out, a.rows());
    for ((valid, a), b) in valid.iter_mut().zip(&a.valid).zip(&b.valid) {
        *valid = a & b;
    }
    for ((value, &a), &b) in values.iter_mut().zip(T::slice(a)).zip(T::slice(b)) {
        *value = operation(a, b);
    }
}

#[inline(always)]
fn optional<T: Value>(
    a: &Vector,
    b: &Vector,
    out: &mut Vector,
    operation: impl Fn(Option<T>, Option<T>) -> Option<T>,
) {
    T::write(out, a.rows(), T::read(a).zip(T::read(b)).map(|(a, b)| operation(a, b)));
}
