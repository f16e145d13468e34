//! Makes an operator of a step, by keeping one state for each key.

use serde::{Serialize, de::DeserializeOwned};

use crate::engine::snapshot::{self, Damage};
use crate::engine::vector::{Value, Vector};
use crate::engine::{Operator, Refusal, Slot, prefetch_whole};

const ROWS_AHEAD: usize = 12;

pub trait Step: Clone + Send + Sync + 'static {
    type State: Clone + Default + Send + Sync + Serialize + DeserializeOwned;
    type Input: Input;
    type Output: Value;

    /// If set, a null result means that the row is out of order.
    const CHECKS_ORDER: bool = false;

    fn step(&self, state: &mut Self::State, input: Self::Input) -> Option<Self::Output>;

    /// Asks for what the next step will need from outside the state itself.
    #[inline(always)]
    fn prefetch(_state: &Self::State) {}

    /// Whether a stored state is safe to step from.
    fn accepts(&self, _state: &Self::State) -> bool {
        true
    }

    /// How many values a state holds besides its fixed part.
    fn weight(_state: &Self::State) -> usize {
        0
    }
}

/// One row of an operator's inputs.
pub trait Input: Sized {
    fn read(inputs: &[&Vector]) -> impl Iterator<Item = Self>;
}

impl<T: Value> Input for Option<T> {
    #[inline(always)]
    fn read(inputs: &[&Vector]) -> impl Iterator<Item = Self> {
        T::read(inputs[0])
    }
}

impl<T: Value> Input for (Option<T>, Option<T>) {
    #[inline(always)]
    fn read(inputs: &[&Vector]) -> impl Iterator<Item = Self> {
        T::read(inputs[0]).zip(T::read(inputs[inputs.len() - 1]))
    }
}

/// Whether the row has a value.
impl Input for bool {
    fn read(inputs: &[&Vector]) -> impl Iterator<Item = Self> {
        inputs[0].valid.iter().copied()
    }
}

pub fn per_key<S: Step>(step: S) -> Box<dyn Operator> {
    Box::new(PerKey { step, states: Vec::new() })
}

#[derive(Clone)]
struct PerKey<S: Step> {
    step: S,
    states: Vec<S::State>,
}

impl<S: Step> Operator for PerKey<S> {
    fn run(
        &mut self,
        slots: &[Slot],
        inputs: &[&Vector],
        outputs: &mut Vec<Vector>,
    ) -> Result<(), Refusal> {
        let (step, states) = (&self.step, &mut self.states[..]);
        let rows = slots.iter().zip(S::Input::read(inputs)).enumerate();
        let results = rows.map(
            #[inline(always)]
            |(row, (&slot, input))| {
                if let Some(&[near, .., far]) = slots[row..].get(ROWS_AHEAD..2 * ROWS_AHEAD) {
                    S::prefetch(&states[near as usize]);
                    prefetch_whole(states, far as usize);
                }
                step.step(&mut states[slot as usize], input)
            },
        );
        S::Output::write(&mut outputs[0], slots.len(), results);
        if S::CHECKS_ORDER
            && let Some(row) = outputs[0].valid.iter().position(|valid| !valid)
        {
            return Err(Refusal::OutOfOrder { row });
        }
        Ok(())
    }

    fn can_refuse(&self) -> bool {
        S::CHECKS_ORDER
    }

    fn grow(&mut self, slots: usize) {
        if slots > self.states.len() {
            self.states.resize(slots, S::State::default());
        }
    }

    fn forget(&mut self, slots: &[Slot]) {
        for &slot in slots {
            self.states[slot as usize] = S::State::default();
        }
    }

    fn weight(&self) -> usize {
        self.states.iter().map(|state| size_of::<S::State>() / 4 + S::weight(state)).sum()
    }

    fn duplicate(&self) -> Box<dyn Operator> {
        Box::new(self.clone())
    }

    fn save(&mut self, slots: usize) -> Vec<u8> {
        self.grow(slots);
        snapshot::encode(&self.states[..slots])
    }

    fn load(&mut self, bytes: &[u8]) -> Result<(), Damage> {
        self.states = snapshot::decode(bytes)?;
        self.states
            .iter()
            .all(|state| self.step.accepts(state))
            .then_some(())
            .ok_or(Damage::CutOrChanged)
    }
}
