//! The steps of a look.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use anyhow::{Result, ensure};

use super::{Attachment, Identity, Look, Request, Started};
use crate::{
    attach::{
        Catalog, Found, check_backing,
        imprint::Imprint,
        kernel::{Order, Prober},
        pools::{Pools, Slot},
        shortage::{self, Shortage},
    },
    cli::list,
    collect::literals::Literals,
    launch::Held,
    process::{
        Ids, Image, MappedFile, Namespace, Process,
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
    pub verbose: bool,
    pub pools: Pools,
    pub next_attachment: AtomicU32,
}

impl AsRef<Catalog> for Inspector {
    fn as_ref(&self) -> &Catalog {
        &self.catalog
    }
}

/// What a look knows once it has read the maps.
struct Scene<'a> {
    files: Vec<MappedFile>,
    /// What the process ran at the look before.
    earlier_image: Option<Image>,
    /// The attachments that still work.
    attachments: Vec<Attachment>,
    held: Option<&'a Held>,
    slot: Option<Slot>,
}

enum Attempt {
    Started(Started),
    Starting,
    LeftOut(Ids),
}

impl Inspector {
    pub fn look(&self, request: Request) -> Look {
        let Request { process, seen, attachments, held, needs_runtime, is_routine, slot } = request;
        let needs_runtime = needs_runtime || seen.needs_runtime;
        let mut look = Look::new(process, seen);
        look.is_unchanged =
            is_routine && look.seen.imprint.as_ref().is_some_and(Imprint::is_intact);
        if look.is_unchanged {
            return look;
        }
        let (had_probes, earlier_image) = (!attachments.is_empty(), look.seen.image);
        let scene = |files| Scene { files, earlier_image, attachments, held: held.as_ref(), slot };
        let inspected =
            look.begin().and_then(|files| self.inspect(scene(files), needs_runtime, &mut look));
        if let Err(error) = inspected {
            look.report_once(error.context(format!("cannot trace process {}", look.process.pid())));
        }
        // Most reads fail in a process that is exiting, and that is not worth reporting.
        look.failures.retain(|_| look.process.code_fingerprint().is_some());
        let is_undecided = look.is_starting || look.postponed.is_some() || look.left_out.is_some();
        if needs_runtime && look.started.is_empty() && look.failures.is_empty() && !is_undecided {
            look.failures.push(match self.pattern.as_ref().filter(|_| look.is_passed_over) {
                Some(pattern) => service::mismatch(look.process.pid(), pattern),
                None => self.catalog.explain_absence(&look.process),
            });
        }
        look.seen.needs_runtime = needs_runtime && look.postponed.is_some();
        look.note_shortage(held.is_some());
        if look.started.is_empty() && !had_probes {
            look.process.unpin();
        }
        look
    }

    fn inspect(&self, mut scene: Scene, needs_runtime: bool, look: &mut Look) -> Result<()> {
        let needs_slot = scene.attachments.is_empty() && scene.slot.is_none();
        if needs_slot
            && self.pattern.is_none()
            && let Some(pool) = self.pools.full_pool_of(&scene.files)
        {
            look.left_out = Some((pool, look.process.ids(&self.namespace)?));
            return Ok(());
        }
        shortage::check_room()?;
        look.comm = look.process.comm();
        self.end_broken(&mut scene, look);
        let found = self.examine(&scene.files, needs_runtime, look);
        if !found.is_empty() {
            look.end_unmapped(&mut scene);
        }
        self.attach_new(found, &mut scene, look);
        look.note_program(&scene);
        Ok(())
    }

    /// Ends the attachments that no longer work, although their files are mapped.
    fn end_broken(&self, scene: &mut Scene, look: &mut Look) {
        scene.attachments.retain(
            |Attachment { id, runtime, file, plan, ids, instructions, .. }| {
                let Some(mapped) = scene.files.iter().find(|mapped| mapped.id == *file) else {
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
                look.erased.extend((scene.earlier_image == look.seen.image).then_some(*id));
                false
            },
        );
    }

    /// The runtimes in those of `files` that are new since the last look.
    fn examine(&self, files: &[MappedFile], needs_runtime: bool, look: &mut Look) -> Vec<Found> {
        let seen = &mut look.seen;
        let new = files.iter().filter(|file| !seen.files.contains(&file.id));
        let findings = self.catalog.examine(&look.process, new);
        seen.files = files.iter().map(|file| file.id).collect();
        seen.unread.retain(|file| seen.files.contains(file));
        seen.runtimes.retain(|file| seen.files.contains(file));
        seen.runtimes.extend(findings.found.iter().map(|found| found.mapped.id));
        look.has_no_runtime =
            !files.is_empty() && seen.runtimes.is_empty() && findings.unread.is_empty();

        // If the user named this process and it has no other runtime, the look fails with the same
        // explanation, so no warning is needed.
        if !needs_runtime || !findings.found.is_empty() {
            for (declined, path) in &findings.declined {
                diagnostics::warn_once(format!("{} is not traced: {declined}", path.display()));
            }
        }
        let may_pass = findings.unread.iter().any(|(_, error)| {
            let code = diagnostics::os_error(error);
            code.is_some_and(|code| diagnostics::is_passing(&io::Error::from_raw_os_error(code)))
        });
        seen.retry = may_pass.then(|| Shortage::after(seen.retry));
        for (file, error) in findings.unread {
            look.seen.files.remove(&file);
            // A file that seems gone may only have been unmapped meanwhile.
            if !look.seen.unread.insert(file) || diagnostics::os_error(&error).is_some() {
                let pid = look.process.pid();
                look.report_once(
                    error.context(format!("a runtime in process {pid} may be missed")),
                );
            }
        }
        findings.found
    }

    fn attach_new(&self, found: Vec<Found>, scene: &mut Scene, look: &mut Look) {
        let process = look.process.clone();
        let is_other = |pattern| !found.is_empty() && !Service::of(&process).matches(pattern);
        look.is_passed_over = self.pattern.as_deref().is_some_and(is_other);
        for found in found {
            let (file, language, pool) = (found.mapped.id, found.runtime.language(), found.pool);
            let is_same = |old: &Attachment| (old.file, old.runtime.language()) == (file, language);
            if scene.attachments.iter().any(is_same) {
                continue;
            }
            if look.is_passed_over {
                // The same files may come to run a program that matches.
                look.seen.files.remove(&file);
                continue;
            }
            match self.attach(&process, look.seen.image, found, scene) {
                Ok(Attempt::Started(started)) => {
                    scene.attachments.push(started.attachment.clone());
                    look.started.push(started);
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
        scene: &mut Scene,
    ) -> Result<Attempt> {
        let (plan, ids) = (found.usable_plan()?, process.ids(&self.namespace)?);
        let slot = match scene.slot.take_if(|slot| slot.pool == found.pool) {
            None if scene.attachments.is_empty() => self.pools.try_take(found.pool),
            None => Some(self.pools.take(found.pool)),
            offered => offered,
        };
        let Some(slot) = slot.map(Arc::new) else {
            self.pools.note_left_out(&found);
            return Ok(Attempt::LeftOut(ids));
        };
        if self.verbose {
            log::info!("{}", list::probe_plan(process.pid(), &found, &plan));
        }
        let loader = self.catalog.loader(process, &scene.files)?;
        let id = self.next_attachment.fetch_add(1, Relaxed);
        let order = Order {
            attachment: id,
            process,
            ids,
            image,
            found: &found,
            plan: &plan,
            loader: loader.as_ref(),
            held: scene.held,
        };
        let Some(probes) = self.prober.attach(&order)? else { return Ok(Attempt::Starting) };
        ensure!(process.holds_its_pid(), "it has exited, and its PID may be another's");

        for warning in &plan.notes.warnings {
            diagnostics::warn_once(format!("{}: {warning}", found.mapped.path.display()));
        }
        let reads_text = plan.sites.iter().any(|site| site.reads.texts() > 0);
        let Found { runtime, mapped, instructions, .. } = found;
        Ok(Attempt::Started(Started {
            attachment: Attachment { id, runtime, file: mapped.id, plan, ids, instructions, slot },
            probes,
            literals: reads_text.then(|| Literals::open(found.file)).flatten(),
        }))
    }
}

impl Scene<'_> {
    fn mapping_of(&self, attachment: &Attachment) -> Option<&MappedFile> {
        self.files.iter().find(|mapped| mapped.id == attachment.file)
    }

    fn runs_probed_code(&self) -> bool {
        self.attachments.iter().any(|attachment| self.mapping_of(attachment).is_some())
    }

    fn imprint(&self, ids: Ids, image: Option<Image>) -> Imprint {
        let mapped = self.attachments.iter().filter_map(|it| Some((it, self.mapping_of(it)?)));
        let sites = mapped.flat_map(|(it, mapped)| it.instructions.addresses(mapped));
        let arguments = image.into_iter().flat_map(|it| [0, 8].map(|at| it.top_of_stack() + at));
        Imprint::take(ids, sites.chain(arguments))
    }
}

impl Look {
    /// Takes the imprint of a process that has probes, and names it if it runs a new program.
    fn note_program(&mut self, scene: &Scene) {
        let Self { process, seen, .. } = self;
        let imprint = scene.attachments.first().map(|any| scene.imprint(any.ids, seen.image));
        // After an `exec` during this look, the next must be a full one.
        seen.imprint = imprint.filter(|_| process.image() == seen.image);
        let is_new = seen.named_image != seen.image && scene.runs_probed_code();
        if is_new || !self.started.is_empty() {
            seen.named_image = seen.image;
            let (container, ppid) = (process.container(), process.ppid());
            self.identity = Some(Identity { container, ppid, service: Service::of(process) });
        }
    }

    /// Probes outlive an `exec`, and fire again if their file comes back. So they are kept until
    /// another runtime has taken its place.
    fn end_unmapped(&mut self, scene: &mut Scene) {
        let is_unmapped = |it: &mut Attachment| !scene.files.iter().any(|file| file.id == it.file);
        self.ended.extend(scene.attachments.extract_if(.., is_unmapped).map(|it| it.id));
    }
}
