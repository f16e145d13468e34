//! Finds the row of a fixed table that each row of the feed joins, and reads its columns.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Batch, Operator, Refusal};
use crate::keys::{KeyTable, Slot, UNKNOWN};
use crate::state::Schedule;
use crate::vector::{Numeric, Shape, Value, Vector, with_kind};

/// The rows of a table by key.
pub struct Index {
    keys: KeyTable,
    shapes: Vec<Shape>,
    /// Its slots are those of `keys`, and its runs are in their order.
    rows: Schedule,
    /// For an as-of join, the value at each place of `rows`. It rises within a key, and has no null.
    order: Option<Vector>,
}

impl Index {
    pub fn new(parts: Vec<(Vector, Shape)>, order: Option<Vector>, count: usize) -> Self {
        let (mut parts, shapes): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        parts.iter_mut().zip(&shapes).for_each(|(part, shape)| part.unify_floats(shape));
        let (mut keys, mut rows) = (KeyTable::default(), Schedule::default());
        keys.assign(&parts.iter().collect::<Vec<_>>(), count, &mut rows.slots);
        keys.commit();
        rows.arrange(keys.slots());
        let order = order.map(|order| order.gather(rows.rows.iter().map(|&row| row as usize)));
        Self { keys, shapes, rows, order }
    }
}

/// The table itself is no part of what these mean, so state outlives a change to it.
#[derive(Clone, Serialize, Deserialize)]
pub enum Table {
    /// Its inputs are the parts of the key, and then the value of an as-of join. Gives a row or null.
    Find {
        /// Tells it from the query's other tables.
        name: String,
        /// Whether an as-of join takes a row with an equal value.
        takes_equal: bool,
        #[serde(skip)]
        index: Option<Arc<Index>>,
    },
    /// Its input is a row or null.
    Read {
        column: String,
        /// With a null after the last.
        #[serde(skip)]
        values: Arc<Vector>,
    },
}

impl Table {
    pub fn build(&self) -> Box<dyn Operator> {
        Box::new((self.clone(), Vec::<Slot>::new()))
    }
}

impl Operator for (Table, Vec<Slot>) {
    fn run(&mut self, batch: &Batch, outputs: &mut [Vector]) -> Result<(), Refusal> {
        match &self.0 {
            Table::Find { index, takes_equal, .. } => {
                let index = index.as_ref().expect("a plan that runs has its tables");
                index.find(batch, *takes_equal, &mut self.1, &mut outputs[0]);
            }
            Table::Read { values, .. } => {
                let (rows, null) = (batch.input(0), values.rows() - 1);
                let rows = i64::slice(rows).iter().zip(&rows.valid);
                outputs[0].truncate(0);
                outputs[0]
                    .extend(values, rows.map(|(&row, &is)| if is { row as usize } else { null }));
            }
        }
        Ok(())
    }
}

impl Index {
    fn find(&self, batch: &Batch, takes_equal: bool, slots: &mut Vec<Slot>, out: &mut Vector) {
        let mut parts: Vec<_> = batch.all_inputs().take(self.shapes.len()).collect();
        let mut unified = Vec::new();
        if self.shapes.iter().any(Shape::has_nested_floats) {
            unified.extend(parts.iter().copied().cloned());
            unified.iter_mut().zip(&self.shapes).for_each(|(part, shape)| part.unify_floats(shape));
            parts = unified.iter().collect();
        }
        self.keys.find(&parts, batch.rows, slots);
        let places = slots
            .iter()
            .map(|&slot| (slot != UNKNOWN).then(|| self.rows.runs[slot as usize].places()));
        let row = |place: usize| i64::from(self.rows.rows[place]);
        let Some(order) = &self.order else {
            return i64::write(out, batch.rows, places.map(|places| Some(row(places?.start))));
        };
        with_kind!(order.kind(), T => {
            let rows = places.zip(T::read(batch.input(self.shapes.len()))).map(|(places, value)| {
                let (places, value) = places.zip(value)?;
                let is_before = |known: &T| if takes_equal { *known <= value } else { *known < value };
                let earlier = T::slice(order)[places.clone()].partition_point(is_before);
                Some(row(places.start + earlier.checked_sub(1)?))
            });
            i64::write(out, batch.rows, rows);
        }, unreachable!("an as-of join is planned for numbers"))
    }
}
