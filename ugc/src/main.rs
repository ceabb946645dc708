fn main() -> std::process::ExitCode {
    ugc::main()
}
