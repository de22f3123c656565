//! What there is to boot, what each case is compared with, and which cases make curves.
//!
//! To add benchmarks, write a guest with `bench-guest`, and list it here.

use cargo_uicom::Machine;

use crate::results::Percentile;

/// A set of benchmarks that run together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub(crate) enum Suite {
    /// Calls and signals beside seL4's own IPC, and how they grow
    Standard,
    /// The thesis's Signal and Roundtrip, and RPC, over every pathway and wait
    Thesis,
    /// Tasks, YCSB, tail latency against load, budgets, and the related papers' experiments
    Workloads,
}

/// One boot's worth of cases.
pub(crate) struct Guest {
    /// One word, which names it in the log.
    pub(crate) name: &'static str,
    pub(crate) suite: Suite,
    pub(crate) program: Program,
    /// Whether its kernel is built without user interrupts.
    pub(crate) stock_kernel: bool,
    /// Whether it is built as for `--trace`.
    pub(crate) is_traced: bool,
    /// How its cases' names start.
    pub(crate) families: &'static [&'static str],
    /// How many cores a root task needs. A system file says that for itself.
    pub(crate) cores: usize,
    /// Adds what it needs of the emulator.
    pub(crate) machine: fn(&mut Machine),
}

pub(crate) enum Program {
    /// A system file, from the top of the workspace.
    System(&'static str),
    /// A binary that is a bare root task.
    RootTask(&'static str),
}

impl Guest {
    const fn new(name: &'static str, program: Program, families: &'static [&'static str]) -> Self {
        Self {
            name,
            suite: Suite::Standard,
            program,
            stock_kernel: false,
            is_traced: false,
            families,
            cores: 2,
            machine: |_| {},
        }
    }
}

/// The README's example, whose steps for each call are a figure of this name.
pub(crate) const EXAMPLE: &str = "examples/kv";

/// The events that are counted, and what tables call them.
pub(crate) const EVENTS: [(&str, &str); 8] = [
    ("kernel_entries", "kernel entries"),
    ("doorbells", "doorbells"),
    ("ipis", "kernel IPIs"),
    ("user_interrupts", "user IPIs"),
    ("msr_accesses", "UINTR MSRs"),
    ("other_msr_accesses", "other MSRs"),
    ("cr3_writes", "CR3 writes"),
    ("cr0_writes", "CR0 writes"),
];

const CALLS: Program = Program::System("crates/bench/guest/calls.system");
const SAME_CORE: Program = Program::System("crates/bench/guest/same-core.system");
const NET: Program = Program::System("crates/bench/net/traffic.system");
const THESIS: Program = Program::System("crates/bench/guest/thesis.system");

/// The network system under each load, in one arrangement.
const fn net_load(name: &'static str, system: &'static str) -> Guest {
    Guest {
        suite: Suite::Workloads,
        ..Guest::new(
            name,
            Program::System(system),
            &["net-throughput/", "net-latency/", "net-cpu/"],
        )
    }
}

pub(crate) const GUESTS: &[Guest] = &[
    Guest {
        stock_kernel: true,
        ..Guest::new(
            "raw-stock",
            Program::RootTask("bench-raw"),
            &["stock/", "fastpath/off"],
        )
    },
    Guest::new(
        "raw",
        Program::RootTask("bench-raw"),
        &["extended/", "fastpath/on"],
    ),
    Guest::new(
        "calls",
        CALLS,
        &[
            "call/",
            "signal/",
            "stream",
            "payload/",
            "message/",
            "pipeline/",
            "connections/",
            "connect/",
            "size/connection",
            "log/",
        ],
    ),
    Guest::new("same-core", SAME_CORE, &["call/same-core"]),
    Guest {
        stock_kernel: true,
        ..Guest::new("calls-stock", CALLS, &["call-stock/"])
    },
    Guest {
        stock_kernel: true,
        ..Guest::new("same-core-stock", SAME_CORE, &["call-stock/same-core"])
    },
    Guest::new(
        "tasks-idle",
        Program::System("crates/bench/guest/idle-tasks.system"),
        &["tasks/idle/"],
    ),
    Guest {
        is_traced: true,
        ..Guest::new(
            "trace",
            Program::System("crates/bench/guest/trace.system"),
            &["trace/"],
        )
    },
    Guest::new("net", NET, &["net/"]),
    Guest {
        stock_kernel: true,
        ..Guest::new("net-stock", NET, &["net/"])
    },
    Guest::new(
        "pools",
        Program::System("crates/bench/guest/pools.system"),
        &["pool/"],
    ),
    Guest {
        suite: Suite::Thesis,
        ..Guest::new("thesis", THESIS, &["thesis/"])
    },
    Guest {
        suite: Suite::Thesis,
        stock_kernel: true,
        ..Guest::new("thesis-stock", THESIS, &["thesis-stock/"])
    },
    Guest {
        suite: Suite::Thesis,
        ..Guest::new(
            "uintercom",
            Program::RootTask("bench-uintercom"),
            &["uintercom/"],
        )
    },
    Guest {
        suite: Suite::Thesis,
        stock_kernel: true,
        ..Guest::new(
            "uintercom-stock",
            Program::RootTask("bench-uintercom"),
            &["uintercom-stock/"],
        )
    },
    Guest {
        suite: Suite::Workloads,
        ..Guest::new(
            "ycsb",
            Program::System("crates/bench/workloads/ycsb.system"),
            &["ycsb-"],
        )
    },
    Guest {
        suite: Suite::Workloads,
        stock_kernel: true,
        ..Guest::new(
            "ycsb-stock",
            Program::RootTask("bench-ycsb-stock"),
            &["ycsb-"],
        )
    },
    Guest {
        suite: Suite::Workloads,
        ..Guest::new(
            "bimodal",
            Program::System("crates/bench/workloads/bimodal.system"),
            &["bimodal", "load/bimodal/"],
        )
    },
    Guest {
        suite: Suite::Workloads,
        ..Guest::new(
            "aes",
            Program::System("crates/bench/workloads/aes.system"),
            &["aes"],
        )
    },
    Guest {
        suite: Suite::Workloads,
        ..Guest::new(
            "hog",
            Program::System("crates/bench/workloads/hog.system"),
            &["hog/", "hog-latency/"],
        )
    },
    Guest {
        suite: Suite::Workloads,
        ..Guest::new(
            "tasks",
            Program::System("crates/bench/guest/tasks.system"),
            &["preempt/", "task/", "periodic/", "quantum/"],
        )
    },
    Guest {
        suite: Suite::Workloads,
        ..Guest::new(
            "core-timer",
            Program::System("crates/bench/guest/core-timer.system"),
            &["preempt/local", "quantum/core-timer/"],
        )
    },
    net_load("net-one-core", "crates/bench/net/load/one-core.system"),
    net_load("net-copiers", "crates/bench/net/load/copiers.system"),
    net_load(
        "net-three-cores",
        "crates/bench/net/load/three-cores.system",
    ),
    Guest {
        suite: Suite::Workloads,
        ..Guest::new(
            "free",
            Program::System("crates/bench/workloads/free.system"),
            &["free/"],
        )
    },
    Guest {
        suite: Suite::Workloads,
        ..Guest::new(
            "clients",
            Program::System("crates/bench/workloads/clients.system"),
            &["clients/uicom/"],
        )
    },
    Guest {
        suite: Suite::Workloads,
        stock_kernel: true,
        cores: 9,
        ..Guest::new(
            "clients-stock",
            Program::RootTask("bench-clients-stock"),
            &["clients/stock/"],
        )
    },
    Guest {
        suite: Suite::Workloads,
        ..Guest::new(
            "chain",
            Program::System("crates/bench/workloads/chain.system"),
            &["chain/copies/", "chain/pool/"],
        )
    },
    Guest {
        suite: Suite::Workloads,
        ..Guest::new(
            "chain-one-core",
            Program::System("crates/bench/workloads/chain-one-core.system"),
            &["chain/copies-one-core/", "chain/pool-one-core/"],
        )
    },
    Guest {
        suite: Suite::Workloads,
        stock_kernel: true,
        cores: 4,
        ..Guest::new(
            "chain-stock",
            Program::RootTask("bench-chain-stock"),
            &["chain/stock"],
        )
    },
];

/// On seL4, the case that those whose names start thus are compared with. The first match counts.
pub(crate) const BASELINES: &[(&str, &str)] = &[
    ("call/blocked", "stock/notification"),
    ("call/same-core", "fastpath/off"),
    ("call/", "stock/endpoint"),
    ("call-stock/blocked", "stock/notification"),
    ("call-stock/same-core", "fastpath/off"),
    ("call-stock/", "stock/endpoint"),
    ("fastpath/on", "fastpath/off"),
    ("extended/endpoint", "stock/endpoint"),
    ("extended/notification", "stock/notification"),
    ("ycsb-a/", "ycsb-a/stock"),
    ("ycsb-b/", "ycsb-b/stock"),
    ("ycsb-c/", "ycsb-c/stock"),
    ("preempt/", "preempt/root"),
    ("net/idle-sockets", "net/low/auto"),
    ("net/low/", "net/low/stock"),
    ("net/high/", "net/high/stock"),
    ("payload/", "payload/8"),
    ("pipeline/", "pipeline/1"),
    ("pool/65536", "pool/none/65536"),
    ("pool/none/", "pool/none"),
    ("pool/", "pool/none"),
    ("connections/idle-spin/", "connections/idle-spin/1"),
    ("connections/idle-handler/", "connections/idle-handler/1"),
    ("tasks/idle/", "tasks/idle/1"),
    ("connections/in-turn/", "connections/in-turn/1"),
    ("connect/", "connect/1"),
    ("log/", "log/flushed"),
];

/// The same, on the host.
pub(crate) const HOST_BASELINES: &[(&str, &str)] = &[
    ("payload/4096", "peer/iceoryx2-4096"),
    ("peer/iceoryx2-4096", "peer/iceoryx2-4096"),
    ("payload/65536", "peer/iceoryx2-65536"),
    ("peer/iceoryx2-65536", "peer/iceoryx2-65536"),
    ("topic/1", "peer/iceoryx2-topic/1"),
    ("peer/iceoryx2-topic/1", "peer/iceoryx2-topic/1"),
    ("topic/2", "peer/iceoryx2-topic/2"),
    ("peer/iceoryx2-topic/2", "peer/iceoryx2-topic/2"),
    ("topic/4", "peer/iceoryx2-topic/4"),
    ("peer/iceoryx2-topic/4", "peer/iceoryx2-topic/4"),
    ("topic/8", "peer/iceoryx2-topic/8"),
    ("peer/iceoryx2-topic/8", "peer/iceoryx2-topic/8"),
    ("stream/default", "peer/rtrb-single"),
    ("peer/rtrb-single", "peer/rtrb-single"),
    ("call/blocked", "peer/crossbeam-blocked"),
    ("peer/crossbeam-blocked", "peer/crossbeam-blocked"),
    ("stream", "peer/rtrb-stream"),
    ("peer/rtrb-stream", "peer/rtrb-stream"),
    ("peer/", "peer/bare"),
    ("", "peer/rtrb"),
];

/// The most that something may cost.
#[derive(Clone, Copy)]
pub(crate) enum Limit {
    /// Its median, or its value if it is a figure.
    Value(f64),
    /// Its median, as a fraction of another case's.
    Fraction(u32, u32, &'static str),
    /// Its mean, as one part in this many of another case's.
    Mean(u32, &'static str),
    /// The same, for its p99.
    Tail(u32, &'static str),
    /// So many of this event for each operation.
    Count(u32, &'static str),
}

impl Limit {
    /// The case that it is relative to.
    pub(crate) fn baseline(self) -> Option<&'static str> {
        match self {
            Self::Fraction(.., of) | Self::Mean(_, of) | Self::Tail(_, of) => Some(of),
            Self::Value(_) | Self::Count(..) => None,
        }
    }
}

/// Targets in steps.
pub(crate) const TARGETS: &[(&str, Limit)] = &[
    ("call/spin", Limit::Value(100.0)),
    ("call/spin", Limit::Fraction(1, 20, "stock/endpoint")),
    ("call/spin", Limit::Count(0, "kernel_entries")),
    ("call/handler", Limit::Value(200.0)),
    ("call/handler", Limit::Fraction(1, 12, "stock/endpoint")),
    ("call/handler", Limit::Count(0, "kernel_entries")),
    ("call/asleep", Limit::Value(500.0)),
    ("call/asleep", Limit::Fraction(1, 4, "stock/endpoint")),
    ("call/asleep", Limit::Count(4, "msr_accesses")),
    ("call/same-core", Limit::Value(1200.0)),
    ("call/same-core", Limit::Count(2, "kernel_entries")),
    ("call/same-core", Limit::Count(0, "ipis")),
    ("call/same-core", Limit::Count(0, "user_interrupts")),
    (
        "call/blocked",
        Limit::Fraction(85, 100, "stock/notification"),
    ),
    (EXAMPLE, Limit::Value(600.0)),
    ("log/line", Limit::Value(1500.0)),
    ("log/first-line", Limit::Value(1500.0)),
    ("trace/mark", Limit::Value(40.0)),
    ("trace/span", Limit::Value(40.0)),
    ("trace/wake-up", Limit::Value(40.0)),
    ("payload/8", Limit::Value(165.0)),
    ("payload/64", Limit::Value(190.0)),
    ("payload/256", Limit::Value(250.0)),
    ("payload/1024", Limit::Value(460.0)),
    // Half of what each took with the codec of release 0.1.
    ("message/struct", Limit::Value(649.0)),
    ("message/numbers", Limit::Value(748.0)),
    ("pipeline/8", Limit::Value(125.0)),
    ("pipeline/64", Limit::Value(125.0)),
    ("connections/in-turn/16", Limit::Value(250.0)),
    ("connections/in-turn/64", Limit::Value(350.0)),
    ("connections/in-turn/256", Limit::Value(450.0)),
    ("signal/handler", Limit::Value(60.0)),
    ("signal/handler", Limit::Count(0, "kernel_entries")),
    ("fastpath/on", Limit::Fraction(103, 100, "fastpath/off")),
    ("fastpath/on", Limit::Count(0, "msr_accesses")),
    ("ycsb-a/uicom", Limit::Value(500.0)),
    ("ycsb-a/uicom", Limit::Mean(3, "ycsb-a/stock")),
    ("bimodal/preemptive", Limit::Value(14000.0)),
    (
        "bimodal/preemptive",
        Limit::Tail(10, "bimodal/run-to-completion"),
    ),
    ("aes/wait/lost", Limit::Value(10.0)),
    ("aes/emergency/lost", Limit::Value(10.0)),
    ("aes/extend/lost", Limit::Value(10.0)),
    ("aes/roll-back/lost", Limit::Value(10.0)),
    ("aes/roll-back-partly/lost", Limit::Value(10.0)),
    ("aes/drop-client/lost", Limit::Value(10.0)),
    ("net/low/auto", Limit::Value(6500.0)),
    (
        "net/idle-sockets",
        Limit::Fraction(115, 100, "net/low/auto"),
    ),
    ("net/high/auto", Limit::Value(2000.0)),
    ("net/high/auto", Limit::Count(0, "kernel_entries")),
    ("preempt/local", Limit::Value(250.0)),
    ("preempt/local", Limit::Count(0, "kernel_entries")),
    ("preempt/uintr", Limit::Value(200.0)),
    ("preempt/uintr", Limit::Count(0, "kernel_entries")),
    ("periodic/edf/70/missed", Limit::Value(0.0)),
    ("periodic/edf/80/missed", Limit::Value(0.0)),
    ("periodic/edf/90/missed", Limit::Value(0.0)),
    ("tasks/idle/256", Limit::Fraction(5, 4, "tasks/idle/1")),
    ("pool/64", Limit::Value(1400.0)),
    ("pool/65536", Limit::Fraction(5, 4, "pool/none/65536")),
    ("pool/65536", Limit::Count(0, "kernel_entries")),
    ("connect/256", Limit::Fraction(11, 10, "connect/1")),
    ("size/connection", Limit::Value(16384.0)),
    ("size/minimal-pd", Limit::Value(65536.0)),
];

pub(crate) const HOST_TARGETS: &[(&str, Limit)] = &[
    ("call/spin", Limit::Fraction(115, 100, "peer/bare")),
    ("call/spin", Limit::Fraction(1, 4, "peer/iceoryx2")),
    ("stream", Limit::Fraction(1, 1, "peer/rtrb-stream")),
    ("stream/default", Limit::Fraction(1, 1, "peer/rtrb-single")),
    ("topic/1", Limit::Fraction(1, 1, "peer/iceoryx2-topic/1")),
    ("topic/2", Limit::Fraction(1, 1, "peer/iceoryx2-topic/2")),
    ("topic/4", Limit::Fraction(1, 1, "peer/iceoryx2-topic/4")),
    ("topic/8", Limit::Fraction(1, 1, "peer/iceoryx2-topic/8")),
    ("payload/4096", Limit::Fraction(1, 1, "peer/iceoryx2-4096")),
    (
        "payload/65536",
        Limit::Fraction(1, 1, "peer/iceoryx2-65536"),
    ),
    (
        "call/blocked",
        Limit::Fraction(1, 1, "peer/crossbeam-blocked"),
    ),
];

/// A chart of the cases called `FAMILY/[SERIES/]NUMBER`.
#[derive(Clone, Copy)]
pub(crate) struct Curve<'a> {
    /// It may have several parts, as `load/bimodal` has.
    pub(crate) family: &'a str,
    pub(crate) title: &'a str,
    /// What the number is.
    pub(crate) x: &'a str,
    /// What is drawn solid, and what dashed.
    pub(crate) percentiles: [Percentile; 2],
}

impl<'a> Curve<'a> {
    /// One that is about the median.
    pub(crate) const fn median(family: &'a str, title: &'a str, x: &'a str) -> Self {
        Self {
            family,
            title,
            x,
            percentiles: [Percentile::P50, Percentile::P99],
        }
    }

    /// One that is about the tail.
    const fn tail(family: &'a str, title: &'a str, x: &'a str) -> Self {
        Self {
            percentiles: [Percentile::P99, Percentile::P50],
            ..Self::median(family, title, x)
        }
    }
}

/// The first whose family starts a case's name counts. A family that is not here gets a plain chart.
pub(crate) const CURVES: &[Curve<'_>] = &[
    Curve::median(
        "call/adaptive",
        "A call with the default wait, by the idle time before it",
        "steps",
    ),
    Curve::median("payload", "A call, by the size of its argument", "bytes"),
    Curve::median(
        "pool",
        "A buffer along three domains and back, by its size",
        "bytes",
    ),
    Curve::median(
        "chain",
        "A page through a front end, a cache and a cipher, by its size",
        "bytes",
    ),
    Curve::median(
        "net-latency",
        "UDP echo of 1,472 bytes: a round trip, by load",
        "packets offered in a million steps",
    ),
    Curve::median("pipeline", "A call, by pipeline depth", "calls outstanding"),
    Curve::median(
        "connections",
        "A call, by connections",
        "connections to the server",
    ),
    Curve::median(
        "connect",
        "Connecting and a first call, by connections",
        "connections already open",
    ),
    Curve::tail(
        "hog-latency",
        "Latency of a service, by the budget of a hog above it",
        "% of the core",
    ),
    Curve::tail(
        "load/bimodal",
        "Tail latency of short reads among long scans, by load",
        "% of the server's capacity",
    ),
    Curve::tail(
        "load",
        "Tail latency, by load",
        "% of the server's capacity",
    ),
];

/// A chart of the figures called `FAMILY/SERIES/NUMBER`. In its labels, `UNIT` stands for that of time.
pub(crate) struct FigureCurve {
    pub(crate) family: &'static str,
    pub(crate) title: &'static str,
    pub(crate) x: &'static str,
    pub(crate) y: &'static str,
    /// What a figure is divided by.
    pub(crate) divisor: f64,
}

pub(crate) const FIGURE_CURVES: &[FigureCurve] = &[
    FigureCurve {
        family: "net-throughput",
        title: "UDP echo of 1,472 bytes: throughput, by load",
        x: "packets offered in a million UNIT",
        y: "packets echoed in a million UNIT",
        divisor: 1.0,
    },
    FigureCurve {
        family: "net-cpu",
        title: "UDP echo of 1,472 bytes: CPU use, by load",
        x: "packets offered in a million UNIT",
        y: "% of one core",
        divisor: 100.0,
    },
    FigureCurve {
        family: "quantum",
        title: "What preemption takes, by the quantum and the timer",
        x: "UNIT in a quantum",
        y: "% of the tasks' core",
        divisor: 100.0,
    },
    FigureCurve {
        family: "free",
        title: "What a server leaves of its core, by load",
        x: "% of the server's capacity",
        y: "% of the core left free",
        divisor: 100.0,
    },
    FigureCurve {
        family: "clients",
        title: "The calls that one server answers, by its clients",
        x: "clients, each on a core",
        y: "calls in a million UNIT",
        divisor: 1.0,
    },
];

/// Programs whose code and constants are weighed: a figure, a system, and a domain of it.
pub(crate) const SIZES: &[(&str, &str, &str)] = &[
    ("size/minimal-pd", "examples/hello/hello.system", "hello"),
    ("size/kv-client", "examples/kv/kv.system", "client"),
    ("size/kv-server", "examples/kv/kv.system", "server"),
];
