//! The kernel program's table of recipes. Sites with equal recipes share a slot, so the table's
//! size follows the number of builds, not that of processes.

use std::collections::{HashMap, hash_map::Entry};

use anyhow::{Context, Result};
use ugc_common::{MAX_RECIPES, Recipe};

pub struct Slots {
    /// Each recipe's slot, and the number of sites that use it.
    taken: HashMap<Recipe, (u16, usize)>,
    free: Vec<u16>,
}

impl Slots {
    pub fn new() -> Self {
        Self { taken: HashMap::new(), free: (0..MAX_RECIPES).rev().collect() }
    }

    /// The slot of `recipe`. If it has none yet, `store` must put it in the one that it is given.
    pub fn take(&mut self, recipe: Recipe, store: impl FnOnce(u16) -> Result<()>) -> Result<u16> {
        let (slot, users) = match self.taken.entry(recipe) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let &slot = self.free.last().context(
                    "too many different builds are being traced: choose some with -l, or by PID",
                )?;
                store(slot)?;
                self.free.pop();
                new.insert((slot, 0))
            }
        };
        *users += 1;
        Ok(*slot)
    }

    pub fn give_back(&mut self, recipe: Recipe) {
        if let Entry::Occupied(mut known) = self.taken.entry(recipe) {
            known.get_mut().1 -= 1;
            if known.get().1 == 0 {
                self.free.push(known.remove().0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    fn recipe(n: u16) -> Recipe {
        Recipe { block_lengths: [n, 0, 0], ..Recipe::zeroed() }
    }

    #[test]
    fn a_slot_is_shared_and_free_only_after_its_last_user() {
        let mut slots = Slots::new();
        for n in 0..MAX_RECIPES {
            assert_eq!(slots.take(recipe(n), |_| Ok(())).unwrap(), n);
        }
        assert_eq!(slots.take(recipe(7), |_| panic!("it is stored already")).unwrap(), 7);

        slots.give_back(recipe(7));
        let refusal = slots.take(recipe(MAX_RECIPES), |_| Ok(())).unwrap_err();
        assert!(refusal.to_string().contains("-l"));
        slots.give_back(recipe(7));
        assert!(slots.take(recipe(MAX_RECIPES), |_| anyhow::bail!("not stored")).is_err());
        assert_eq!(slots.take(recipe(MAX_RECIPES), |_| Ok(())).unwrap(), 7);
    }
}
