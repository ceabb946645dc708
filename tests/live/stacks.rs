//! `--stack`, `--explicit` and `--format folded`.

use std::path::Path;

use ugc_tests::{
    cases, command,
    stacks::{self, Code},
};

use crate::{PYTHON, stalls::java};

cases! {
    python => stacks::check_python(&mut command!(PYTHON));
    java_interpreted => stacks::check_java(java(), "G1", Code::Interpreted);
    java_compiled => stacks::check_java(java(), "Serial", Code::C2);
    java_zgc => stacks::check_java(java(), "Z", Code::C1);
    php => stacks::check_php(Path::new("php"), &["-n"]);
    php_with_opcache => stacks::check_php(Path::new("php"), &["-dopcache.enable_cli=1"]);
    ruby => stacks::check_ruby(Path::new("ruby"), &[]);
}
