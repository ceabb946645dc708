//! The order in which a function runs its instructions, which need not be that of their addresses.

use std::collections::{HashMap, HashSet};

use crate::code::arch::{Code, Use};

/// Whether the function made of `parts` may call `later` once it has called `earlier`.
pub fn call_leads_to(parts: &[Code], earlier: u64, later: u64) -> bool {
    let calls_of = |callee| {
        let calls = parts.iter().flat_map(|code| code.uses(Use::Branch));
        calls.filter(move |&(_, to)| to == callee).map(|(from, _)| from)
    };
    let successors: HashMap<_, _> = parts.iter().flat_map(Code::successors).collect();
    let (mut pending, mut reached) = (Vec::from_iter(calls_of(earlier)), HashSet::new());
    while let Some(address) = pending.pop() {
        let next = successors.get(&address).into_iter().flatten();
        pending.extend(next.filter(|&&next| reached.insert(next)));
    }
    calls_of(later).any(|call| reached.contains(&call))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{code::arch::X86_64, testing::Image};

    #[test]
    fn the_order_is_that_of_running_and_not_of_addresses() {
        // A jump to the second call, of 0x200, which jumps back to the first, of 0x100.
        let bytes = [0xeb, 6, 0xe8, 0xf9, 0, 0, 0, 0xc3, 0xe8, 0xf3, 1, 0, 0, 0xeb, 0xf3];
        let file = Image(Vec::new());
        let code = [Code::decode(&X86_64, &bytes, 0, &file).unwrap()];
        assert!(call_leads_to(&code, 0x200, 0x100) && !call_leads_to(&code, 0x100, 0x200));
    }
}
