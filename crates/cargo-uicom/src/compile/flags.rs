//! The compiler's flags that are not the platform's own.

/// What to add to a platform's flags for `target`: the workspace's, after a choice for `getrandom`.
pub(super) fn extra<'a>(target: &str, workspace: &'a [String]) -> impl Iterator<Item = &'a str> {
    let getrandom = getrandom_backend(target, workspace);
    let workspace = workspace.iter().map(String::as_str);
    getrandom.into_iter().chain(workspace)
}

/// Has `getrandom` use the processor's generator, unless the workspace has chosen for itself.
///
/// On x86-64 it asks CPUID, and returns an error if there is none. On Arm a thread cannot ask, so the
/// workspace has to say. With no backend the crate does not compile, which is the earliest error.
fn getrandom_backend(target: &str, workspace: &[String]) -> Option<&'static str> {
    let has_rndr = |flag: &String| {
        let features = flag.split_once("target-feature=");
        features.is_some_and(|(_, list)| list.split(',').any(|feature| feature == "+rand"))
    };
    if (workspace.iter()).any(|flag| flag.contains("getrandom_backend=")) {
        None
    } else if target.starts_with("x86_64") {
        Some("--cfg=getrandom_backend=\"rdrand\"")
    } else if target.starts_with("aarch64") && workspace.iter().any(has_rndr) {
        Some("--cfg=getrandom_backend=\"rndr\"")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(target: &str, workspace: &[&str]) -> String {
        let workspace = Vec::from_iter(workspace.iter().map(|&flag| flag.into()));
        Vec::from_iter(extra(target, &workspace)).join(" ")
    }

    #[test]
    fn getrandom_gets_a_generator_only_where_there_can_be_one() {
        assert!(flags("x86_64-unknown-none", &[]).ends_with("\"rdrand\""));
        assert_eq!(flags("aarch64-unknown-none", &[]), "");
        assert_eq!(flags("riscv64gc-unknown-none-elf", &[]), "");
        assert_eq!(
            flags("aarch64-unknown-none", &["-Ctarget-feature=+lse,+rand"]),
            "--cfg=getrandom_backend=\"rndr\" -Ctarget-feature=+lse,+rand"
        );
    }

    #[test]
    fn the_workspace_may_choose_another_generator() {
        let custom = ["--cfg", "getrandom_backend=\"custom\""];
        assert_eq!(flags("x86_64-unknown-none", &custom), custom.join(" "));
    }
}
