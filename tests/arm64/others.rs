//! The runtimes that the shared locator finds on arm64 too.

use ugc_tests::{
    cases,
    runtimes::{boehm, pypy, racket},
};

use crate::BOOKWORM;

cases! {
    boehm => boehm::check(&mut boehm::guile(&BOOKWORM.launcher("guile")), "8.2.");
    pypy => pypy::check(&BOOKWORM.launcher("pypy"));
    spidermonkey => BOOKWORM.check_gjs();
    racket => racket::check_without_heap("racket", &BOOKWORM.launcher("racket"));
}
