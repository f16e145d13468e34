//! What each node gave for the present batch, in whichever forms have been asked for.

use polars::prelude::*;

use crate::engine::vector::Vector;
use crate::plugin::vectors;

const MOST_SPARE_BUFFERS: usize = 64;

#[derive(Default)]
pub struct Value {
    pub vector: Option<Vector>,
    pub series: Option<Series>,
    /// Slots, or the rows that pass a filter.
    pub numbers: Vec<u32>,
}

#[derive(Default)]
pub struct Values {
    pub nodes: Vec<Value>,
    /// Buffers that nothing reads any more. The last is the likeliest to be in the cache.
    spare: Vec<Vector>,
}

impl Values {
    pub fn buffer(&mut self) -> Vector {
        self.spare.pop().unwrap_or_default()
    }

    pub fn release(&mut self, node: usize) {
        let value = &mut self.nodes[node];
        value.series = None;
        self.spare.extend(value.vector.take().filter(|_| self.spare.len() < MOST_SPARE_BUFFERS));
    }

    /// Makes sure that these nodes have vectors.
    #[inline(always)]
    pub fn prepare(&mut self, nodes: &[usize]) -> PolarsResult<()> {
        for &node in nodes {
            if let Value { vector: None, series: Some(series), .. } = &self.nodes[node] {
                let mut vector = self.spare.pop().unwrap_or_default();
                vectors::read(series, &mut vector)?;
                self.nodes[node].vector = Some(vector);
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub fn vector(&self, node: usize) -> &Vector {
        self.nodes[node].vector.as_ref().expect("the vector was prepared")
    }

    /// Calls `work` with the vectors of prepared nodes.
    #[inline(always)]
    pub fn with_vectors<T>(&self, nodes: &[usize], work: impl FnOnce(&[&Vector]) -> T) -> T {
        let (few, many);
        let vectors = match *nodes {
            [first, .., last] if nodes.len() <= 3 => {
                few = [first, nodes[1], last].map(|node| self.vector(node));
                &few[..nodes.len()]
            }
            [only] => {
                few = [self.vector(only); 3];
                &few[..1]
            }
            _ => {
                many = nodes.iter().map(|&node| self.vector(node)).collect::<Vec<_>>();
                &many[..]
            }
        };
        work(vectors)
    }

    pub fn series(&mut self, node: usize, dtype: &DataType) -> PolarsResult<Series> {
        if self.nodes[node].series.is_none() {
            self.nodes[node].series = Some(vectors::to_series(self.vector(node), dtype)?);
        }
        Ok(self.nodes[node].series.clone().expect("it was just made"))
    }
}
