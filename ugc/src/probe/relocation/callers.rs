//! Probes a function at its call sites, where its own entry or exits would be single-stepped.
//!
//! Only direct calls can be found. So a runtime must know from the source that the function is
//! never called through a pointer.

use std::iter::zip;

use anyhow::{Context, Result, ensure};

use crate::{
    code::locate::{self, Exit, Found},
    probe::{Planner, Probe, site::AnyRole},
};

impl<R: AnyRole + Copy> Planner<'_, R> {
    /// As [`Self::own_call`], but exits that would be single-stepped are probed where they return
    /// to.
    pub fn direct_call(&mut self, function: &Found, entry: Probe<R>, exit: Probe<R>) -> Result<()> {
        self.entry_and_exits(function, entry, |planner| {
            let returns = planner.attempt(|planner| planner.returns(function, &exit));
            returns.or_else(|_| planner.own_exits(function, exit))
        })
    }

    fn returns(&mut self, function: &Found, probe: &Probe<R>) -> Result<()> {
        let binary = self.binary;
        let is_stepped = |exit: &Exit| locate::is_stepped(binary, exit.address);
        ensure!(function.own_exits()?.iter().any(is_stepped), "its exits cost no more");
        let pushed = self.abi().bytes_pushed_by_call() as i32;
        let [calls] = locate::direct_calls(binary, [function])?;
        for call in calls {
            let address = call.returns_to.context("a caller ends by jumping to it")?;
            let nearby = locate::emulated_after_return(binary, address);
            let nearby = nearby.context("a caller has no cheaper place")?;
            let site =
                self.add_site(format!("a return from {function}"), address, probe.clone())?;
            site.stack_shift = -pushed;
            *site = site.relocated(&nearby, binary)?;
        }
        Ok(())
    }

    /// As [`Self::entry`] for each of `functions`, but entries that would be single-stepped are
    /// probed at the calls. The `probes` must read no register.
    ///
    /// This suits only a program that cannot run with a shadow stack, which the kernel may not
    /// update when it emulates a call.
    pub fn direct_entries<const N: usize>(
        &mut self,
        functions: [&Found; N],
        probes: [Probe<R>; N],
    ) -> Result<()> {
        let binary = self.binary;
        let at_calls = self.attempt(|planner| {
            let is_stepped = |function: &&Found| locate::is_stepped(binary, function.code.start);
            ensure!(functions.iter().any(is_stepped), "their entries cost no more");
            let calls = locate::direct_calls(binary, functions)?;
            for ((function, probe), calls) in zip(zip(functions, &probes), calls) {
                for call in calls {
                    planner.instruction(
                        &format!("a call of {function}"),
                        call.address,
                        probe.clone(),
                    )?;
                }
            }
            Ok(())
        });
        at_calls
            .or_else(|_| zip(functions, probes).try_for_each(|(it, probe)| self.entry(it, probe)))
    }
}
