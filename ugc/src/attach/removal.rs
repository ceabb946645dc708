//! Removes probes on other threads, at the [pace](super::pacer) that spares the machine.

use std::{sync::Arc, time::Duration};

use tokio::{task::JoinSet, time};

use super::{look::Attachment, pacer::Pacer, pools::Pools};

/// If `MANY` removals are still pending after this time, ugc says why it has not exited.
const LONG_WAIT: Duration = Duration::from_secs(1);
const MANY: usize = 100;

pub struct Removals {
    pending: JoinSet<()>,
    pacer: Arc<Pacer>,
    pools: Pools,
}

impl Removals {
    pub fn new(pacer: Pacer, pools: Pools) -> Self {
        Self { pending: JoinSet::new(), pacer: Arc::new(pacer), pools }
    }

    /// Drops `probes` on another thread, and then frees the slot of `attachment`.
    pub fn add(&mut self, attachment: Attachment, probes: impl Send + 'static) {
        let (pacer, pools) = (self.pacer.clone(), self.pools.clone());
        let (pool, with_tripwire) = (attachment.slot.pool, attachment.plan.sites.len() + 1);
        let cost = move || pools.cost_of_removal(pool, with_tripwire);
        self.pending.spawn(async move { pacer.remove((probes, attachment), cost).await });
    }

    pub fn are_done(&mut self) -> bool {
        while self.pending.try_join_next().is_some() {}
        self.pending.is_empty()
    }

    /// From now on, ugc's exit waits for the removals.
    pub fn hurry(&self) {
        self.pacer.hurry();
    }

    pub async fn wait_for_all(&mut self) {
        let all_removed = async { while self.pending.join_next().await.is_some() {} };
        if time::timeout(LONG_WAIT, all_removed).await.is_err() && self.pending.len() >= MANY {
            log::warn!(
                "the trace is complete, but many processes still have probes. ugc removes them \
                 slowly, because the kernel holds up every fork on this machine meanwhile"
            );
        }
        while self.pending.join_next().await.is_some() {}
    }
}
