//! Names a process after its command line: its jar, main class, module, script or executable.

use std::path::Path;

use super::{
    files::Files,
    folder::{is_common, qualified},
    interpreter::{Interpreter, Program, is_among, is_dotted_name},
};

/// Python's servers, which take their application as `MODULE:NAME`.
const PYTHON_SERVERS: [&str; 5] = ["gunicorn", "uvicorn", "hypercorn", "daphne", "granian"];
/// Their options that take no value, and so may stand right before the application.
const PYTHON_SERVER_FLAGS: &str = "-D --daemon --preload --reload --factory --proxy-headers \
                                   --capture-output --reuse-port --no-access-log --access-log";

/// The options of glibc's and musl's loaders that take a value.
const LOADER_OPTIONS: &str = "--library-path --preload --argv0 --audit --inhibit-rpath \
                              --glibc-hwcaps-prepend --glibc-hwcaps-mask";

pub struct CommandLine {
    pub words: Vec<String>,
}

impl CommandLine {
    pub fn new(mut words: Vec<String>) -> Self {
        // A process that sets its title overwrites its arguments with one text, and pads that.
        words.retain(|word| !word.trim().is_empty());
        if let [title] = &words[..]
            && (!title.starts_with(['/', '.']) || title.contains(" -"))
        {
            words = title.split_whitespace().map(str::to_owned).collect();
        }
        // A dynamic loader that is run as a command stands for the program that it is given.
        if words.first().is_some_and(|first| is_loader(first)) {
            words.drain(..program_of_loader(&words).unwrap_or(0));
        }
        Self { words }
    }

    /// Whether it is a worker that Python's `multiprocessing` has started anew, as uvicorn's are.
    pub fn is_helper(&self) -> bool {
        self.words.iter().any(|word| word.starts_with("from multiprocessing."))
    }

    /// `executable` is the name of the file that the process runs.
    pub fn name(&self, executable: &str, files: &Files) -> String {
        let Some((first, arguments)) = self.words.split_first() else { return executable.into() };
        let command = command_in(first, files).unwrap_or(executable);
        let unversioned = command.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
        if unversioned == "php-fpm" {
            return self.php_fpm(files);
        }
        let Some(interpreter) = Interpreter::named(unversioned) else {
            return of_command(command, arguments, files);
        };
        let base = self.property("catalina.base").or(self.property("catalina.home"));
        if let Some(base) = base.and_then(|base| files.find_folder(base)) {
            return tomcat(&base);
        }
        match interpreter.program_in(arguments, files) {
            Some((Program::File(path), rest)) => of_file(&path, rest, files),
            Some((Program::Module(module), rest)) => of_command(module, rest, files),
            None => command.to_owned(),
        }
    }

    fn property(&self, name: &str) -> Option<&str> {
        let prefix = format!("-D{name}=");
        self.words.iter().rev().find_map(|word| word.strip_prefix(&prefix))
    }

    /// Names php-fpm by its configuration file. That is an argument at first, and later a part of
    /// the title that php-fpm gives itself.
    fn php_fpm(&self, files: &Files) -> String {
        let words = self.words.iter().map(|word| word.trim_matches(['(', ')']));
        let path = (words.filter(|word| word.ends_with(".conf")))
            .find_map(|word| files.find(word.trim_start_matches("--fpm-config="), ""));
        let path = path.unwrap_or_default().with_extension("");
        let is_default = path.ends_with("php-fpm");
        qualified(path.parent().filter(|_| is_default).unwrap_or(&path), "php-fpm")
    }
}

/// musl's loader is a link to its `libc.so`.
fn is_loader(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    name.starts_with("ld-") && name.contains(".so") || ["ld.so", "libc.so"].contains(&name)
}

/// The position of the first of a loader's arguments that is neither an option nor an option's value.
fn program_of_loader(words: &[String]) -> Option<usize> {
    (1..words.len())
        .find(|&n| !words[n].starts_with('-') && !is_among(&words[n - 1], LOADER_OPTIONS))
}

/// The command that a line's first word names. A process may have put any title there.
fn command_in<'a>(word: &'a str, files: &Files) -> Option<&'a str> {
    match word.rsplit_once('/') {
        Some((_, name)) => files.find(word, "").map(|_| name),
        None => {
            let name = word.strip_suffix(':').unwrap_or(word);
            name.chars().all(|c| c.is_alphanumeric() || "-_.+".contains(c)).then_some(name)
        }
    }
}

fn of_file(path: &Path, arguments: &[String], files: &Files) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // An installed command, such as /usr/bin/puma, serves the folder that it is started in.
    match path.parent().filter(|folder| !folder.ends_with("bin") && is_common(&name)) {
        Some(folder) => qualified(folder, &name),
        None => of_command(&name, arguments, files),
    }
}

fn of_command(command: &str, arguments: &[String], files: &Files) -> String {
    let is_server = PYTHON_SERVERS.contains(&command);
    let name = if is_server { application_in(arguments).unwrap_or(command) } else { command };
    if is_common(name) || PYTHON_SERVERS.contains(&name) {
        qualified(&files.folder, name)
    } else {
        name.to_owned()
    }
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
    use std::fs;

    use super::*;

    const FILES: &str = "/opt/orders-1.2.jar /opt/Orders.dll /bin/gunicorn /bin/puma /bin/java \
        /etc/cart.conf /etc/php/8.2/fpm/php-fpm.conf /srv/cart/index.js /srv/a/x /var/lib/tomcat10/x \
        /srv/b/apache-tomcat-9/x /opt/etcd target/app.jar x.jar a.jar billing.py tracing.js \
        dist/server.js artisan deno.json main.ts cart.ts a.json cron.scm server app.js package.json \
        php.ini access.log lib/x";

    /// `|` separates the arguments, and `~` is a root that has [`FILES`].
    fn name(line: &str) -> String {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().join("machine");
        let folder = root.join("srv/shop/releases/20261201");
        for file in FILES.split_whitespace() {
            let path = file.strip_prefix('/').map_or(folder.join(file), |file| root.join(file));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        let line = line.replace('~', root.to_str().unwrap());
        let words = line.split('|').map(str::to_owned).collect();
        CommandLine::new(words).name("exe", &Files::in_folder(folder)).replace("machine/", "")
    }

    #[test]
    fn a_program_is_named_by_its_jar_class_module_or_script() {
        for (line, expected) in [
            ("~/bin/java|-Xmx1g|-jar|~/opt/orders-1.2.jar|x.jar", "orders-1.2.jar"),
            ("java|-jar|target/app.jar", "shop/app.jar"),
            ("/lib/ld-musl-x86_64.so.1|--library-path|lib|--|~/bin/java|-jar|x.jar", "x.jar"),
            ("/lib64/ld-linux-x86-64.so.2|--inhibit-cache|~/opt/etcd", "etcd"),
            ("java|-cp|a.jar:b.jar|--add-opens|a/b=c|com.shop.Orders", "com.shop.Orders"),
            ("java|-p|mods|-m|shop/com.shop.Main", "shop/com.shop.Main"),
            ("java|@options|com.shop.Main", "com.shop.Main"),
            ("java|-Dcatalina.home=/usr/share/t|-Dcatalina.base=~/srv/a|o.a.Bootstrap", "a/tomcat"),
            ("java|-Dcatalina.base=~/var/lib/tomcat10|o.a.Bootstrap", "tomcat10"),
            ("java|-Dcatalina.home=~/srv/b/apache-tomcat-9|o.a.Bootstrap", "b/apache-tomcat-9"),
            ("python3.13t|-X|dev|-u|billing.py", "billing.py"),
            ("python3|-m|billing.cron", "billing.cron"),
            ("python3|~/bin/gunicorn|-b|unix:a.sock|--preload|cart.wsgi:app", "cart.wsgi:app"),
            ("gunicorn: master [cart.wsgi:app]|||", "cart.wsgi:app"),
            ("python3|~/bin/gunicorn|cart.wsgi", "cart.wsgi"),
            ("python3|~/bin/gunicorn", "shop/gunicorn"),
            ("python3|-m|uvicorn|main:app|--port|80", "shop/main:app"),
            ("node|-r|./tracing.js|dist/server.js", "shop/server.js"),
            ("node ~/srv/cart/index.js", "cart/index.js"),
            ("node|--dns-result-order|ipv4first|app.js", "shop/app.js"),
            ("node|app", "shop/app"),
            ("node|.", "20261201"),
            ("php|-c|php.ini|artisan", "shop/artisan"),
            ("ruby|-I|lib|-ne|print|access.log", "ruby"),
            ("python3|deleted.py", "python3"),
            ("node|../../../cart", "cart"),
            ("ruby3.1|~/bin/puma|-w|2", "shop/puma"),
            ("puma 5.6.5 (tcp://127.0.0.1:9292) [20261201]|", "shop/puma"),
            ("php|-d|a=b|artisan|queue:work", "shop/artisan"),
            ("php-fpm: master process (~/etc/php/8.2/fpm/php-fpm.conf)", "php-fpm"),
            ("php-fpm8.2|-y|~/etc/cart.conf", "cart/php-fpm"),
            ("php-fpm: master process (~/etc/cart.conf)", "cart/php-fpm"),
            ("pypy3.9|--jit|off|billing.py", "billing.py"),
            ("deno|run|-A|-c|deno.json|main.ts", "shop/main.ts"),
            ("bun|run|--port|80|cart.ts", "cart.ts"),
            ("dotnet|exec|--runtimeconfig|a.json|~/opt/Orders.dll", "Orders.dll"),
            ("guile-3.0|-L|.|-e|main|-s|cron.scm", "cron.scm"),
            ("~/opt/etcd", "etcd"),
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
            "~/bin/proxy --token a/secret",
            "proxy|secret",
            "ruby|-lane|secret",
            "python3|-IBuc|secret",
            "python3|-c|pass|-m|secret",
            "python3|-cprint(1)|-m|secret",
            "php|--define|a=secret",
            "php|--run|secret",
            "racket|--eval|secret",
            "gjs|--command|secret",
            "deno|run|http://u:secret@host/x.js?token=secret",
            "java|-Dcatalina.base=secret",
            "php-fpm|-d|key=secret.conf",
            "http://u:secret@host/secret",
            "/secret",
            "key=secret",
        ] {
            assert!(!name(line).contains("secret"), "{line}: {}", name(line));
        }
    }
}
