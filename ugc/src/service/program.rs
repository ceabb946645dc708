//! Finds the program in a command line: its jar, main class, module or script.
//!
//! An argument of the program's own may be a secret, so none is taken unless it has the place and
//! the form of a name.

use std::path::{Path, PathBuf};

use super::folder::{is_common, qualified, resolve};

/// How an interpreter's options are told from its program.
struct Interpreter {
    /// The names of its executable, without a version.
    names: &'static [&'static str],
    /// The options whose value is the next word.
    with_value: &'static str,
    /// The options whose value is a module's name.
    module: &'static str,
    /// The options after which there is no program to name, because its code is on the line.
    inline: &'static str,
    /// The words that may come before the program, as in `deno run`.
    verbs: &'static str,
}

const JAVA: Interpreter = Interpreter {
    names: &["java"],
    with_value: "-cp -classpath --class-path -p --module-path --upgrade-module-path --add-modules \
                 --add-opens --add-exports --add-reads --patch-module --limit-modules --source \
                 --enable-native-access",
    module: "-m --module",
    ..PLAIN
};

const PLAIN: Interpreter =
    Interpreter { names: &[], with_value: "", module: "", inline: "", verbs: "" };

const INTERPRETERS: &[Interpreter] = &[
    JAVA,
    Interpreter {
        names: &["python", "pypy"],
        with_value: "-W -X --check-hash-based-pycs --jit",
        module: "-m",
        inline: "-c",
        ..PLAIN
    },
    Interpreter {
        names: &["node", "nodejs"],
        with_value: "-r --require --import --loader --experimental-loader -C --conditions --title \
                     --env-file --env-file-if-exists --input-type --inspect-port --watch-path \
                     --disable-warning --unhandled-rejections --max-http-header-size",
        inline: "-e --eval -p --print",
        ..PLAIN
    },
    Interpreter {
        names: &["deno"],
        with_value: "-c --config --import-map --cert --location --seed --port --host --ext -L \
                     --log-level --lock --preload --import --require --conditions",
        inline: "eval repl",
        verbs: "run serve",
        ..PLAIN
    },
    Interpreter {
        names: &["bun"],
        with_value: "-r --preload --require --import -d --define -l --loader --port --cwd --title \
                     --env-file --conditions --tsconfig-override -F --filter --user-agent",
        inline: "-e --eval -p --print exec",
        verbs: "run",
        ..PLAIN
    },
    Interpreter {
        names: &["dotnet"],
        with_value: "--runtimeconfig --depsfile --additionalprobingpath --additional-deps \
                     --fx-version --roll-forward",
        verbs: "exec",
        ..PLAIN
    },
    Interpreter { names: &["ruby"], with_value: "-I -r -C -E", inline: "-e", ..PLAIN },
    Interpreter { names: &["php"], with_value: "-c -d -z -S -t", inline: "-r -B -R", ..PLAIN },
    Interpreter {
        names: &["racket"],
        with_value: "-W -O -L -S",
        module: "-l",
        inline: "-e",
        ..PLAIN
    },
    Interpreter { names: &["gjs", "gjs-console"], with_value: "-I", inline: "-c", ..PLAIN },
    Interpreter {
        names: &["guile", "guile-"],
        with_value: "-L -C -x -l -e",
        inline: "-c --",
        verbs: "\\",
        ..PLAIN
    },
];

/// Python's servers, which take their application as `MODULE:NAME`.
const PYTHON_SERVERS: [&str; 5] = ["gunicorn", "uvicorn", "hypercorn", "daphne", "granian"];
/// Their options that take no value, and so may stand right before the application.
const PYTHON_SERVER_FLAGS: &str = "-D --daemon --preload --reload --factory --proxy-headers \
                                   --capture-output --reuse-port --no-access-log --access-log";

/// A process's command line, and its working folder.
pub struct CommandLine {
    pub words: Vec<String>,
    folder: PathBuf,
}

enum Program<'a> {
    File(&'a str),
    Module(&'a str),
}

impl CommandLine {
    pub fn new(mut words: Vec<String>, folder: PathBuf) -> Self {
        // A process that sets its title overwrites its arguments with one text, and pads that.
        words.retain(|word| !word.trim().is_empty());
        if let [title] = &words[..]
            && (!title.starts_with(['/', '.']) || title.contains(" -"))
        {
            words = title.split_whitespace().map(str::to_owned).collect();
        }
        Self { words, folder }
    }

    /// Whether it is a worker that Python's `multiprocessing` has started anew, as uvicorn's are.
    pub fn is_helper(&self) -> bool {
        self.words.iter().any(|word| word.starts_with("from multiprocessing."))
    }

    pub fn name(&self) -> Option<String> {
        let (first, arguments) = self.words.split_first()?;
        let executable = file_name(first).trim_end_matches(':');
        let unversioned = executable.split(|c: char| c.is_ascii_digit()).next()?;
        if unversioned == "php-fpm" {
            return Some(self.php_fpm());
        }
        let Some(interpreter) = INTERPRETERS.iter().find(|i| i.names.contains(&unversioned)) else {
            return Some(self.of_command(executable, arguments));
        };
        if let Some(base) = self.property("catalina.base").or(self.property("catalina.home")) {
            return Some(tomcat(&resolve(&self.folder, base)));
        }
        Some(match interpreter.program_in(arguments) {
            Some((Program::File(path), rest)) => self.of_file(path, rest),
            Some((Program::Module(module), rest)) => self.of_command(module, rest),
            None => executable.to_owned(),
        })
    }

    fn property(&self, name: &str) -> Option<&str> {
        let prefix = format!("-D{name}=");
        self.words.iter().rev().find_map(|word| word.strip_prefix(&prefix))
    }

    fn of_file(&self, path: &str, arguments: &[String]) -> String {
        let path = resolve(&self.folder, path);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // An installed command, such as /usr/bin/puma, serves the folder that it is started in.
        match path.parent().filter(|folder| !folder.ends_with("bin") && is_common(&name)) {
            Some(folder) => qualified(folder, &name),
            None => self.of_command(&name, arguments),
        }
    }

    fn of_command(&self, command: &str, arguments: &[String]) -> String {
        let is_server = PYTHON_SERVERS.contains(&command);
        let name = is_server.then(|| application_in(arguments)).flatten().unwrap_or(command);
        if is_common(name) || PYTHON_SERVERS.contains(&name) {
            qualified(&self.folder, name)
        } else {
            name.to_owned()
        }
    }

    /// Names php-fpm by its configuration file. That is an argument at first, and later a part of
    /// the title that php-fpm gives itself.
    fn php_fpm(&self) -> String {
        let mut words = self.words.iter().map(|word| word.trim_matches(['(', ')']));
        let file = words.find(|word| word.ends_with(".conf")).unwrap_or("/");
        let file = file.strip_prefix("--fpm-config=").unwrap_or(file);
        let path = resolve(&self.folder, file).with_extension("");
        let is_default = path.ends_with("php-fpm");
        qualified(path.parent().filter(|_| is_default).unwrap_or(&path), "php-fpm")
    }
}

impl Interpreter {
    /// Finds the program among the interpreter's `arguments`. Also returns the program's own
    /// arguments.
    fn program_in<'a>(&self, arguments: &'a [String]) -> Option<(Program<'a>, &'a [String])> {
        let mut words = arguments.iter();
        let mut has_hidden_words = false;
        while let Some(word) = words.next() {
            let program = match &**word {
                _ if self.starts_inline_code(word) => return None,
                _ if is_among(word, self.module) => Program::Module(words.next()?),
                _ if is_among(word, self.verbs) => continue,
                _ if is_among(word, self.with_value) => {
                    words.next();
                    continue;
                }
                option if option.starts_with(['-', '@']) => {
                    has_hidden_words |= option.starts_with('@');
                    continue;
                }
                path if self.names != JAVA.names || is_java_file(path) => Program::File(path),
                // An `@FILE` may have held the main class, and then this is its first argument.
                class if has_hidden_words && !is_class_in_package(class) => return None,
                class => Program::Module(class),
            };
            return Some((program, words.as_slice()));
        }
        None
    }

    /// Whether `word` is an option that gives code in place of a program. It may have the form
    /// `--eval=CODE` or `-cCODE`, or follow other letters, as in `python -uc` and `ruby -ne`.
    fn starts_inline_code(&self, word: &str) -> bool {
        let is_cluster = word.len() <= 4 && word.starts_with('-') && !word.starts_with("--");
        let ends_cluster = |option: &str| is_cluster && word.ends_with(&option[1..]);
        let mut options = self.inline.split_whitespace();
        word == "-"
            || options.any(|option| match option.len() == 2 && option != "--" {
                true => word.starts_with(option) || ends_cluster(option),
                false => word.split('=').next() == Some(option),
            })
    }
}

fn is_among(word: &str, options: &str) -> bool {
    options.split_whitespace().any(|option| option == word)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_java_file(path: &str) -> bool {
    [".jar", ".war", ".java"].iter().any(|extension| path.ends_with(extension))
}

fn is_dotted_name(text: &str) -> bool {
    text.split('.').all(|part| {
        part.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && part.chars().all(|c| c.is_alphanumeric() || c == '_')
    })
}

fn is_class_in_package(word: &str) -> bool {
    let is_capitalised = |(_, class): (_, &str)| class.starts_with(char::is_uppercase);
    is_dotted_name(word) && word.rsplit_once('.').is_some_and(is_capitalised)
}

/// Finds the `MODULE:NAME` among a Python server's arguments. A factory's arguments are left out,
/// as are the brackets that gunicorn's title puts around the application.
fn application_in(arguments: &[String]) -> Option<&str> {
    let is_value = |index: usize| {
        let before = &arguments[..index].last().filter(|word| word.starts_with('-'));
        before.is_some_and(|option| !option.contains('=') && !is_among(option, PYTHON_SERVER_FLAGS))
    };
    let positional = arguments.iter().enumerate().filter(|&(index, _)| !is_value(index));
    let mut names =
        positional.filter_map(|(_, word)| word.trim_matches(['[', ']']).split('(').next());
    names.find(|name| match name.split_once(':') {
        Some((module, callable)) => is_dotted_name(module) && is_dotted_name(callable),
        None => name.ends_with(".wsgi") && is_dotted_name(name),
    })
}

/// Names a Tomcat by its base folder, since each one on a host has its own.
fn tomcat(base: &Path) -> String {
    let name = base.file_name().unwrap_or_default().to_string_lossy();
    match base.parent() {
        Some(parent) if name.contains("tomcat") => qualified(parent, &name),
        _ => format!("{name}/tomcat"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `|` separates the arguments.
    fn name(line: &str) -> String {
        let words = line.split('|').map(str::to_owned).collect();
        CommandLine::new(words, "/srv/shop/releases/20261201".into()).name().unwrap()
    }

    #[test]
    fn a_program_is_named_by_its_jar_class_module_or_script() {
        for (line, expected) in [
            ("/usr/bin/java|-Xmx1g|-jar|/opt/orders-1.2.jar|x.jar", "orders-1.2.jar"),
            ("java|-jar|target/app.jar", "shop/app.jar"),
            ("java|-cp|a.jar:b.jar|--add-opens|a/b=c|com.shop.Orders", "com.shop.Orders"),
            ("java|-p|mods|-m|shop/com.shop.Main", "shop/com.shop.Main"),
            ("java|@options|com.shop.Main", "com.shop.Main"),
            ("java|-Dcatalina.home=/usr/share/t|-Dcatalina.base=/srv/a|o.a.Bootstrap", "a/tomcat"),
            ("java|-Dcatalina.base=/var/lib/tomcat10|o.a.Bootstrap", "tomcat10"),
            ("java|-Dcatalina.home=/srv/b/apache-tomcat-9|o.a.Bootstrap", "b/apache-tomcat-9"),
            ("python3.13t|-X|dev|-u|billing.py", "billing.py"),
            ("python3|-m|billing.cron", "billing.cron"),
            ("python3|/usr/bin/gunicorn|-b|unix:a.sock|--preload|cart.wsgi:app", "cart.wsgi:app"),
            ("gunicorn: master [cart.wsgi:app]|||", "cart.wsgi:app"),
            ("python3|/venv/bin/gunicorn|cart.wsgi", "cart.wsgi"),
            ("python3|/venv/bin/gunicorn", "shop/gunicorn"),
            ("python3|-m|uvicorn|main:app|--port|80", "shop/main:app"),
            ("node|-r|./tracing.js|dist/server.js", "shop/server.js"),
            ("node /srv/cart/index.js", "cart/index.js"),
            ("node|../../../cart", "cart"),
            ("ruby3.1|/usr/bin/puma|-w|2", "shop/puma"),
            ("puma 5.6.5 (tcp://127.0.0.1:9292) [20261201]|", "shop/puma"),
            ("php|-d|a=b|artisan|queue:work", "shop/artisan"),
            ("php-fpm: master process (/etc/php/8.2/fpm/php-fpm.conf)", "php-fpm"),
            ("/usr/sbin/php-fpm8.2|-y|/etc/cart.conf", "cart/php-fpm"),
            ("php-fpm: master process (/etc/cart.conf)", "cart/php-fpm"),
            ("pypy3.9|--jit|off|billing.py", "billing.py"),
            ("deno|run|-A|-c|deno.json|main.ts", "shop/main.ts"),
            ("bun|run|--port|80|cart.ts", "cart.ts"),
            ("dotnet|exec|--runtimeconfig|a.json|/opt/Orders.dll", "Orders.dll"),
            ("guile-3.0|-L|.|-e|main|-s|cron.scm", "cron.scm"),
            ("/opt/my tools/etcd", "etcd"),
            ("./server|--port|80", "shop/server"),
        ] {
            assert_eq!(name(line), expected, "{line}");
        }
    }

    #[test]
    fn no_argument_of_the_programs_own_gets_into_its_name() {
        for line in [
            "python3|-c|secret|secret",
            "python3|-uc|secret",
            "python3|-csecret|secret",
            "python3|-|secret",
            "node|--eval=secret|secret",
            "node|-pe|secret",
            "ruby|-ne|secret",
            "php|-r|secret",
            "deno|eval|secret",
            "bun|exec|secret",
            "guile|-l|a.scm|--|secret",
            "java|-Dkey=secret|@all|secret",
            "python3|gunicorn|--env|KEY=a:secret|--keyfile-password|a:secret|cart:make('secret')",
            "proxy --token secret",
            "/usr/bin/proxy --token a/secret",
            "proxy|secret",
        ] {
            assert!(!name(line).contains("secret"), "{line}: {}", name(line));
        }
    }
}
