//! The sink of Prometheus metrics.

mod exposition;
mod server;

use std::{
    mem,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use anyhow::Result;

use self::exposition::Snapshot;
use super::settings::Settings;
use crate::{
    analysis::{directory::Directory, metrics::Totals},
    record::Record,
    sys::{diagnostics, threads::lock},
};

pub struct Metrics(Arc<Mutex<Totals>>);

impl Metrics {
    pub fn serve(address: SocketAddr, settings: &Settings) -> Result<Self> {
        let totals = Arc::new(Mutex::new(Totals::new(settings.by)));
        let shared = totals.clone();
        let scrape = move || {
            let snapshot = Snapshot::of(&lock(&shared));
            snapshot.into_text()
        };
        server::start(address, Arc::new(scrape))?;
        Ok(Self(totals))
    }

    pub fn record(&mut self, record: &Record, directory: &Directory) {
        lock(&self.0).record(record, directory);
    }

    pub fn has_news_of_death(&self) -> bool {
        lock(&self.0).has_news_of_death()
    }

    pub fn refresh(&mut self, now_ns: u64) {
        let mut totals = lock(&self.0);
        totals.refresh(now_ns);
        for bound in mem::take(&mut totals.reached) {
            diagnostics::warn_once(bound.to_string());
        }
    }
}
