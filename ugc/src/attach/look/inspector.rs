//! The steps of a look.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use anyhow::{Result, anyhow, ensure};

use super::{Attachment, Identity, Look, Request, Started, snapshot::Snapshot};
use crate::{
    attach::{
        Catalog, Found,
        catalog::{absence::Absence, check_backing},
        config::{ConfigReader, LoadedPlan},
        pools::{Pools, Slot},
        prober::{AttachRequest, Prober},
        retry::{self, Retry},
    },
    collect::{Literals, Sampling, Source},
    launch::Held,
    process::{
        self, Ids, Image, MappedFile, Namespace, Process,
        service::{self, Service},
    },
    sys::diagnostics,
};

/// What all looks share.
pub struct Inspector {
    pub catalog: Arc<Catalog>,
    pub prober: Box<dyn Prober>,
    pub namespace: Namespace,
    /// Only the processes whose service or command line contains this.
    pub pattern: Option<String>,
    /// `None` if hits carry no samples.
    pub sampling: Option<Sampling>,
    pub pools: Pools,
    pub configs: ConfigReader,
    pub next_attachment: AtomicU32,
}

/// What a look knows once it has read the maps.
struct Progress<'a> {
    files: Vec<MappedFile>,
    /// What the process ran at the look before.
    earlier_image: Option<Image>,
    /// The attachments that still work.
    attachments: Vec<Attachment>,
    held: Option<&'a Held>,
    slot: Option<Slot>,
}

enum Attempt {
    Started(Box<Started>),
    Starting,
    LeftOut(Ids),
}

impl Inspector {
    pub fn look(&self, request: Request) -> Look {
        let Request { process, seen, attachments, held, needs_runtime, is_routine, slot } = request;
        let needs_runtime = needs_runtime || seen.needs_runtime;
        let mut look = Look::new(process, seen);
        look.is_unchanged = is_routine && self.read_memory_if_intact(&mut look);
        if look.is_unchanged {
            return look;
        }
        if self.has_lost_probes_for_good(&look) {
            look.ended.extend(attachments.iter().map(|attachment| attachment.id));
            look.failures.push(anyhow!(process::first_thread_gone(look.process.pid())));
            look.seen.snapshot = None;
            return look;
        }
        let (had_probes, earlier_image) = (!attachments.is_empty(), look.seen.image);
        let progress =
            |files| Progress { files, earlier_image, attachments, held: held.as_ref(), slot };
        let inspected =
            look.begin().and_then(|files| self.inspect(progress(files), needs_runtime, &mut look));
        if let Err(error) = inspected {
            look.report_once(error.context(format!("cannot trace process {}", look.process.pid())));
        }
        // Most reads fail in a process that is exiting, and that is not worth reporting.
        look.failures.retain(|_| look.process.code_fingerprint().is_some());
        let is_undecided = look.is_starting || look.postponed.is_some() || look.left_out.is_some();
        if needs_runtime && look.started.is_empty() && look.failures.is_empty() && !is_undecided {
            self.explain_absence(&mut look);
        }
        look.seen.needs_runtime = needs_runtime && look.postponed.is_some();
        look.note_shortage(held.is_some());
        if look.started.is_empty() && !had_probes {
            look.process.unpin();
        }
        look
    }

    /// Says why a process that the user has named got no probes.
    fn explain_absence(&self, look: &mut Look) {
        if let Some(pattern) = self.pattern.as_ref().filter(|_| look.is_passed_over) {
            return look.failures.push(service::mismatch(look.process.pid(), pattern));
        }
        match self.catalog.explain_absence(&look.process) {
            Absence::NotYet(reason) => look.awaited = Some(reason),
            absence => look.failures.push(absence.into()),
        }
    }

    /// Returns whether the snapshot is intact. If not, the process may have ended or run another
    /// program while its memory was read.
    fn read_memory_if_intact(&self, look: &mut Look) -> bool {
        let Some(snapshot) = &look.seen.snapshot else { return false };
        let (loaded, ids) = (&look.seen.loaded, snapshot.ids);
        let wanted = loaded.iter().filter(|_| self.catalog.wants().facts);
        let configs = wanted.filter_map(|(_, it)| self.configs.read(&look.process, ids, it));
        // A count is of use only once the session takes the hits.
        let live = loaded.iter().filter(|_| look.started.is_empty());
        let counts = live.filter_map(|(id, it)| Some((*id, it.count(ids)?)));
        let (read, is_intact) = ((configs.collect(), counts.collect()), snapshot.is_intact());
        (look.configs, look.counts) = if is_intact { read } else { Default::default() };
        is_intact
    }

    /// Once a process's first thread has exited, the kernel takes its breakpoints out when any tool
    /// removes a probe from the same place, and cannot set them again.
    fn has_lost_probes_for_good(&self, Look { process, seen, .. }: &Look) -> bool {
        let Some(snapshot) = seen.snapshot.as_ref().filter(|_| process.is_headless()) else {
            return false;
        };
        let other = process.threads().unwrap_or_default().pop().filter(|&tid| tid != process.pid());
        other
            .and_then(|tid| self.namespace.callable_descendant(tid))
            .is_some_and(|tid| snapshot.has_lost_breakpoint(tid))
    }

    fn inspect(&self, mut progress: Progress, needs_runtime: bool, look: &mut Look) -> Result<()> {
        let needs_slot = progress.attachments.is_empty() && progress.slot.is_none();
        if needs_slot
            && self.pattern.is_none()
            && let Some(pool) = self.pools.full_pool_of(&progress.files)
        {
            look.left_out = Some((pool, look.process.ids(&self.namespace)?));
            return Ok(());
        }
        retry::check_descriptors()?;
        look.comm = look.process.comm();
        self.end_broken(&mut progress, look);
        let found = self.examine(&progress.files, needs_runtime, look);
        if !found.is_empty() {
            look.end_unmapped(&mut progress);
        }
        self.attach_new(found, &mut progress, look);
        look.note_program(&progress);
        look.awaits_collector = progress.awaits_collector(&look.process);
        self.read_memory_if_intact(look);
        Ok(())
    }

    /// Ends the attachments that no longer work, although their files are mapped.
    fn end_broken(&self, progress: &mut Progress, look: &mut Look) {
        progress.attachments.retain(
            |Attachment { id, runtime, file, plan, ids, instructions, .. }| {
                let Some(mapped) = progress.files.iter().find(|mapped| mapped.id == *file) else {
                    return true;
                };
                if let Err(error) = check_backing(plan, mapped) {
                    look.refuse(*file, runtime.language(), error);
                    look.ended.push(*id);
                    return false;
                }
                let is_probed = self.prober.is_probed(instructions, *ids, mapped);
                // After an `exec` during this look, the addresses mean nothing.
                if is_probed.unwrap_or(true) || look.process.image() != look.seen.image {
                    return true;
                }
                look.seen.files.remove(file);
                look.ended.push(*id);
                look.erased.extend((progress.earlier_image == look.seen.image).then_some(*id));
                false
            },
        );
    }

    /// The runtimes in those of `files` that are new since the last look.
    fn examine(&self, files: &[MappedFile], needs_runtime: bool, look: &mut Look) -> Vec<Found> {
        let seen = &mut look.seen;
        let new = files.iter().filter(|file| !seen.files.contains(&file.id));
        let examined = self.catalog.examine(&look.process, new);
        seen.files = files.iter().map(|file| file.id).collect();
        seen.unread.retain(|file| seen.files.contains(file));
        seen.runtimes.retain(|file| seen.files.contains(file));
        seen.runtimes.extend(examined.found.iter().map(|found| found.mapped.id));
        look.has_no_runtime =
            !files.is_empty() && seen.runtimes.is_empty() && examined.unread.is_empty();

        // If the user named this process and it has no other runtime, the look fails with the same
        // explanation, so no warning is needed.
        if !needs_runtime || !examined.found.is_empty() {
            look.declined = examined.declined;
        }
        let may_pass = examined.unread.iter().any(|(_, error)| {
            let code = diagnostics::os_error(error);
            code.is_some_and(|code| diagnostics::is_passing(&io::Error::from_raw_os_error(code)))
        });
        seen.retry = may_pass.then(|| Retry::after(seen.retry));
        for (file, error) in examined.unread {
            look.seen.files.remove(&file);
            // A file that seems gone may only have been unmapped meanwhile.
            if !look.seen.unread.insert(file) || diagnostics::os_error(&error).is_some() {
                let pid = look.process.pid();
                look.report_once(
                    error.context(format!("a runtime in process {pid} may be missed")),
                );
            }
        }
        examined.found
    }

    fn attach_new(&self, mut found: Vec<Found>, progress: &mut Progress, look: &mut Look) {
        let process = look.process.clone();
        let is_other = |pattern| !found.is_empty() && !Service::of(&process).matches(pattern);
        look.is_passed_over = self.pattern.as_deref().is_some_and(is_other);
        found.sort_by_key(Found::serves_main_file);
        for found in found {
            let (file, language, pool) = (found.mapped.id, found.runtime.language(), found.pool);
            let is_same = |old: &Attachment| (old.file, old.runtime.language()) == (file, language);
            if progress.attachments.iter().any(is_same) {
                continue;
            }
            let has_main_file =
                progress.attachments.iter().any(|it| it.runtime.language() == language);
            if look.is_passed_over || found.serves_main_file() && !has_main_file {
                // The same files may come to run a program that matches, or can be traced.
                look.seen.files.remove(&file);
                continue;
            }
            match self.attach(&process, look.seen.image, found, progress) {
                Ok(Attempt::Started(started)) => {
                    progress.attachments.push(started.attachment.clone());
                    look.started.push(*started);
                }
                Ok(Attempt::Starting) => {
                    look.seen.files.remove(&file);
                    look.is_starting = true;
                }
                Ok(Attempt::LeftOut(ids)) => {
                    look.seen.files.remove(&file);
                    look.left_out = Some((pool, ids));
                }
                Err(error) => look.refuse(file, language, error),
            }
        }
    }

    fn attach(
        &self,
        process: &Arc<Process>,
        image: Option<Image>,
        found: Found,
        progress: &mut Progress,
    ) -> Result<Attempt> {
        let (plan, ids) = (found.usable_plan()?, process.ids(&self.namespace)?);
        let slot = match progress.slot.take_if(|slot| slot.pool == found.pool) {
            None if progress.attachments.is_empty() => self.pools.try_take(found.pool),
            None => Some(self.pools.take(found.pool)),
            offered => offered,
        };
        let Some(slot) = slot.map(Arc::new) else {
            self.pools.note_left_out(&found);
            return Ok(Attempt::LeftOut(ids));
        };
        log::info!("{}", found.describe_plan(process.pid(), &plan));
        let loader = self.catalog.loader(process, &progress.files)?;
        let id = self.next_attachment.fetch_add(1, Relaxed);
        let sampler = self.sampling.as_ref().map(|it| it.start(id, process, found.runtime, &plan));
        let request = AttachRequest {
            attachment: id,
            process,
            ids,
            image,
            found: &found,
            plan: &plan,
            loader: loader.as_ref(),
            held: progress.held,
        };
        let Some(probes) = self.prober.attach(&request)? else { return Ok(Attempt::Starting) };
        ensure!(process.holds_its_pid(), "it has exited, and its PID may be another's");

        for warning in &plan.notes.warnings {
            diagnostics::warn_once(format!("{}: {warning}", found.mapped.path.display()));
        }
        let reads_text = plan.sites.iter().any(|site| site.reads.texts() > 0);
        let Found { runtime, mapped, instructions, file, .. } = found;
        let source = Source {
            process: process.clone(),
            comm: Arc::default(),
            runtime,
            plan: plan.clone(),
            literals: if reads_text { Literals::open(file) } else { None },
            sampler,
        };
        let attachment = Attachment { id, runtime, file: mapped.id, plan, ids, instructions, slot };
        Ok(Attempt::Started(Box::new(Started { attachment, probes, source })))
    }
}

impl Progress<'_> {
    fn mapping_of(&self, attachment: &Attachment) -> Option<&MappedFile> {
        self.files.iter().find(|mapped| mapped.id == attachment.file)
    }

    fn runs_probed_code(&self) -> bool {
        self.attachments.iter().any(|attachment| self.mapping_of(attachment).is_some())
    }

    fn awaits_collector(&self, process: &Process) -> bool {
        let is_named = |it: &Attachment| {
            it.runtime.collector_variables().iter().any(|name| process.variable(name).is_some())
        };
        self.held.is_some()
            && !self.attachments.iter().any(|it| it.plan.serves_main_file)
            && self.attachments.iter().any(is_named)
    }

    fn loaded_plans(&self) -> Vec<(u32, LoadedPlan)> {
        let loaded = |it: &Attachment| {
            Some((it.id, LoadedPlan::new(it.runtime.language(), &it.plan, self.mapping_of(it)?)?))
        };
        self.attachments.iter().filter_map(loaded).collect()
    }

    fn snapshot(&self, ids: Ids, image: Option<Image>) -> Snapshot {
        let mapped = self.attachments.iter().filter_map(|it| Some((it, self.mapping_of(it)?)));
        let sites = mapped.flat_map(|(it, mapped)| it.instructions.addresses(mapped));
        Snapshot::take(ids, sites.collect(), image)
    }
}

impl Look {
    /// Takes the snapshot of a process that has probes, and names it if it runs a new program.
    fn note_program(&mut self, progress: &Progress) {
        let Self { process, seen, .. } = self;
        let snapshot =
            progress.attachments.first().map(|any| progress.snapshot(any.ids, seen.image));
        if !progress.files.is_empty() {
            // After an `exec` during this look, the next must be a full one.
            seen.snapshot = snapshot.filter(|_| process.image() == seen.image);
            seen.loaded = progress.loaded_plans();
        }
        let is_new = seen.named_image != seen.image && progress.runs_probed_code();
        if is_new || !self.started.is_empty() {
            seen.named_image = seen.image;
            let (container, ppid) = (process.container(), process.ppid());
            self.identity = Some(Identity { container, ppid, service: Service::of(process) });
        }
    }

    /// Probes outlive an `exec`, and fire again if their file comes back. So they are kept until
    /// another runtime has taken its place.
    fn end_unmapped(&mut self, progress: &mut Progress) {
        let is_unmapped =
            |it: &mut Attachment| !progress.files.iter().any(|file| file.id == it.file);
        self.ended.extend(progress.attachments.extract_if(.., is_unmapped).map(|it| it.id));
    }
}
