use uicom_pd::Installed;

fn send(_: impl Send) {}

fn move_it(installed: Installed<()>) {
    send(installed);
}

fn main() {}
