//! Finds the program among an interpreter's arguments.
//!
//! Any word may be code, a password or a URL. So one counts only if it is a file that exists, or
//! has both the place and the shape of a module's or class's name. The lists here only choose among
//! such words: a gap in them may cost a good name, but cannot give a secret away.

use std::path::PathBuf;

use super::files::Files;

/// The program is not sought beyond this many words.
const MAX_WORDS: usize = 1024;

/// Each field is a list of words.
pub struct Interpreter {
    /// The names of its executable, without a version.
    names: &'static str,
    /// These tell its scripts from the other files that an option may name.
    extensions: &'static str,
    /// With one of these appended, a word may name a program although it is no file, as in `node .`.
    entry_points: &'static str,
    /// The options whose value could be taken for the program, or may come before a module.
    with_value: &'static str,
    /// The options whose value is a module's name.
    module: &'static str,
}

const JAVA: Interpreter = Interpreter {
    names: "java",
    extensions: "jar war java",
    with_value: "-cp -classpath --class-path -p --module-path --upgrade-module-path --add-modules \
                 --add-opens --add-exports --add-reads --patch-module --limit-modules --source \
                 --enable-native-access",
    module: "-m --module",
    ..PLAIN
};

const PLAIN: Interpreter =
    Interpreter { names: "", extensions: "", entry_points: "", with_value: "", module: "" };

const INTERPRETERS: &[Interpreter] = &[
    JAVA,
    Interpreter {
        names: "python pypy",
        extensions: "py pyc pyz pex",
        entry_points: "/__main__.py",
        with_value: "-W -X --check-hash-based-pycs --jit",
        module: "-m -um",
    },
    Interpreter {
        names: "node nodejs deno bun",
        extensions: "js cjs mjs jsx ts cts mts tsx",
        entry_points: ".js /package.json /index.js",
        with_value: "-r --require --import --preload --loader --experimental-loader --watch-path",
        ..PLAIN
    },
    Interpreter { names: "dotnet", extensions: "dll exe", ..PLAIN },
    Interpreter { names: "ruby", extensions: "rb ru", with_value: "-r", ..PLAIN },
    Interpreter { names: "php", extensions: "php phar", ..PLAIN },
    Interpreter {
        names: "racket",
        extensions: "rkt",
        with_value: "-W -O -L -S",
        module: "-l",
        ..PLAIN
    },
    Interpreter { names: "gjs gjs-console", extensions: "js mjs", ..PLAIN },
    Interpreter { names: "guile guile-", extensions: "scm", with_value: "-l", ..PLAIN },
];

pub enum Program<'a> {
    File(PathBuf),
    Module(&'a str),
}

impl Interpreter {
    pub fn named(name: &str) -> Option<&'static Self> {
        INTERPRETERS.iter().find(|interpreter| is_among(name, interpreter.names))
    }

    /// Also returns the program's own arguments.
    pub fn program_in<'a>(
        &self,
        arguments: &'a [String],
        files: &Files,
    ) -> Option<(Program<'a>, &'a [String])> {
        let mut words = arguments[..arguments.len().min(MAX_WORDS)].iter();
        // After a word that is neither an option nor a file, the rest may be the program's own.
        let mut is_place_known = true;
        let (mut may_be_value, mut has_hidden_words) = (false, false);
        while let Some(word) = words.next() {
            let program = if is_among(word, self.with_value) {
                words.next();
                None
            } else if is_place_known && is_among(word, self.module) {
                Some(Program::Module(words.next().filter(|name| is_module(name))?))
            } else if word.starts_with(['-', '@']) {
                may_be_value |= !word.contains('=');
                has_hidden_words |= word.starts_with('@');
                // Such a word holds the program itself, or says that stdin does.
                let is_code = word.split('=').next().is_some_and(|name| name.contains([' ', '(']));
                is_place_known &= word != "-" && !is_code;
                None
            } else if is_place_known && self.is_main_class(word, has_hidden_words) {
                Some(Program::Module(word))
            } else {
                let is_sure = is_place_known && !may_be_value;
                is_place_known = false;
                self.script(word, is_sure, files).map(Program::File)
            };
            if let Some(program) = program {
                return Some((program, words.as_slice()));
            }
        }
        None
    }

    /// An `@FILE` may have held the main class, and then a word after it is an argument.
    fn is_main_class(&self, word: &str, has_hidden_words: bool) -> bool {
        let is_in_package =
            word.rsplit_once('.').is_some_and(|(_, class)| class.starts_with(char::is_uppercase));
        self.names == JAVA.names
            && is_dotted_name(word)
            && !self.has_extension(word)
            && (is_in_package || !has_hidden_words)
    }

    /// Unless `is_sure` of its place, a file with a foreign extension is not taken for the script.
    fn script(&self, word: &str, is_sure: bool, files: &Files) -> Option<PathBuf> {
        let is_command = word.rsplit('/').next().is_some_and(|name| !name.contains('.'));
        let file = (is_sure || is_command || self.has_extension(word)).then_some("");
        let mut suffixes = file.into_iter().chain(self.entry_points.split_whitespace());
        suffixes.find_map(|suffix| files.find(word, suffix))
    }

    fn has_extension(&self, word: &str) -> bool {
        word.rsplit_once('.').is_some_and(|(_, extension)| is_among(extension, self.extensions))
    }
}

pub fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

pub fn is_dotted_name(text: &str) -> bool {
    text.split('.').all(|part| {
        part.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && part.chars().all(|c| c.is_alphanumeric() || c == '_')
    })
}

/// Such as `billing.cron`, Java's `shop/com.shop.Main` or Racket's `web-server/main`.
fn is_module(word: &str) -> bool {
    word.replace('-', "_").split('/').all(is_dotted_name)
}
