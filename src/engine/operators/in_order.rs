//! The check behind `over(..., order_by=...)`: a live query cannot reorder rows.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::per_key::{Input, Step};
use crate::column::Number;
use crate::engine::vector::{Data, Vector};

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Direction {
    descending: bool,
    nulls_last: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Part {
    Number(i128),
    Text(Vec<u8>),
}

/// The first part is apart, so that the usual single number needs no allocation.
type Place = (Option<Part>, Vec<Option<Part>>);

impl Input for Place {
    fn read(inputs: &[&Vector]) -> impl Iterator<Item = Self> {
        let part = |input: &Vector, row: usize| match &input.data {
            _ if !input.valid[row] => None,
            Data::Float(values) => Some(Part::Number(Number::sort_key(values[row], 0).into())),
            Data::Bytes { .. } => Some(Part::Text(input.bytes(row).to_vec())),
            Data::Int(_) | Data::Wide(_) => input.integer(row).map(Part::Number),
        };
        (0..inputs[0].rows()).map(move |row| {
            (part(inputs[0], row), inputs[1..].iter().map(|input| part(input, row)).collect())
        })
    }
}

impl Direction {
    fn compare(&self, (earlier, later): (&Option<Part>, &Option<Part>)) -> Ordering {
        let reversed =
            if earlier.is_some() && later.is_some() { self.descending } else { self.nulls_last };
        if reversed { later.cmp(earlier) } else { earlier.cmp(later) }
    }
}

impl Step for Direction {
    type State = Option<Place>;
    type Input = Place;
    type Output = i64;
    const CHECKS_ORDER: bool = true;

    fn step(&self, latest: &mut Option<Place>, place: Place) -> Option<i64> {
        let steps_back = latest.as_ref().is_some_and(|latest| {
            let parts = std::iter::once((&latest.0, &place.0)).chain(latest.1.iter().zip(&place.1));
            parts.map(|pair| self.compare(pair)).find(|order| order.is_ne())
                == Some(Ordering::Greater)
        });
        *latest = Some(place);
        (!steps_back).then_some(0)
    }
}
