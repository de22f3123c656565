mod without_argument {
    #[uicom_pd::main]
    fn main() {}
}

mod asynchronous {
    #[uicom_pd::main]
    async fn main(_: uicom_pd::Pd) {}
}

mod with_options {
    #[uicom_pd::main(stack_size = 4096)]
    fn main(_: uicom_pd::Pd) {}
}

fn main() {}
