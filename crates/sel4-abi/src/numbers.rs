//! The kernel's numbers, each beside its name in the kernel's headers.
//!
//! They are the same in every configuration that uicom builds. Each module's `C_NAMES` lets a test
//! compare it with a build's headers.

/// Declares constants, and a table of them by their C names.
macro_rules! numbers {
    ($ty:ty; $($name:ident = $value:expr, $c_name:ident;)*) => {
        $(
            #[doc = concat!("`", stringify!($c_name), "`.")]
            pub const $name: $ty = $value;
        )*
        /// Every constant of this module, by its name in the kernel's headers.
        pub const C_NAMES: &[(&str, $ty)] = &[$((stringify!($c_name), $name)),*];
    };
}

/// System call numbers.
pub mod syscall {
    numbers! { i64;
        CALL = -1, SysCall;
        REPLY_RECV = -2, SysReplyRecv;
        SEND = -3, SysSend;
        NB_SEND = -4, SysNBSend;
        RECV = -5, SysRecv;
        REPLY = -6, SysReply;
        YIELD = -7, SysYield;
        NB_RECV = -8, SysNBRecv;
        SIGNAL_WAIT = -9, SysSignalWait;
    }
}

/// Invocation labels.
pub mod label {
    numbers! { u64;
        UNTYPED_RETYPE = 1, UntypedRetype;
        TCB_READ_REGISTERS = 2, TCBReadRegisters;
        TCB_WRITE_REGISTERS = 3, TCBWriteRegisters;
        TCB_COPY_REGISTERS = 4, TCBCopyRegisters;
        TCB_CONFIGURE = 5, TCBConfigure;
        TCB_SET_PRIORITY = 6, TCBSetPriority;
        TCB_SET_MC_PRIORITY = 7, TCBSetMCPriority;
        TCB_SET_IPC_BUFFER = 8, TCBSetIPCBuffer;
        TCB_SET_SPACE = 9, TCBSetSpace;
        TCB_SUSPEND = 10, TCBSuspend;
        TCB_RESUME = 11, TCBResume;
        TCB_BIND_NOTIFICATION = 12, TCBBindNotification;
        TCB_UNBIND_NOTIFICATION = 13, TCBUnbindNotification;
        TCB_SET_AFFINITY = 14, TCBSetAffinity;
        TCB_SET_FLAGS = 255, TCBSetFlags;
        CNODE_REVOKE = 15, CNodeRevoke;
        CNODE_DELETE = 16, CNodeDelete;
        CNODE_CANCEL_BADGED_SENDS = 17, CNodeCancelBadgedSends;
        CNODE_COPY = 18, CNodeCopy;
        CNODE_MINT = 19, CNodeMint;
        CNODE_MOVE = 20, CNodeMove;
        CNODE_MUTATE = 21, CNodeMutate;
        CNODE_ROTATE = 22, CNodeRotate;
        CNODE_SAVE_CALLER = 23, CNodeSaveCaller;
        IRQ_ISSUE_IRQ_HANDLER = 24, IRQIssueIRQHandler;
        IRQ_ACK_IRQ = 25, IRQAckIRQ;
        IRQ_SET_IRQ_HANDLER = 26, IRQSetIRQHandler;
        IRQ_CLEAR_IRQ_HANDLER = 27, IRQClearIRQHandler;
        DOMAIN_SET_SET = 28, DomainSetSet;
        X86_PDPT_MAP = 29, X86PDPTMap;
        X86_PDPT_UNMAP = 30, X86PDPTUnmap;
        X86_PAGE_DIRECTORY_MAP = 31, X86PageDirectoryMap;
        X86_PAGE_DIRECTORY_UNMAP = 32, X86PageDirectoryUnmap;
        X86_PAGE_DIRECTORY_GET_STATUS_BITS = 33, X86PageDirectoryGetStatusBits;
        X86_PAGE_TABLE_MAP = 34, X86PageTableMap;
        X86_PAGE_TABLE_UNMAP = 35, X86PageTableUnmap;
        X86_IO_PAGE_TABLE_MAP = 36, X86IOPageTableMap;
        X86_IO_PAGE_TABLE_UNMAP = 37, X86IOPageTableUnmap;
        X86_PAGE_MAP = 38, X86PageMap;
        X86_PAGE_REMAP = 39, X86PageRemap;
        X86_PAGE_UNMAP = 40, X86PageUnmap;
        X86_PAGE_MAP_IO = 41, X86PageMapIO;
        X86_PAGE_GET_ADDRESS = 42, X86PageGetAddress;
        X86_ASID_CONTROL_MAKE_POOL = 43, X86ASIDControlMakePool;
        X86_ASID_POOL_ASSIGN = 44, X86ASIDPoolAssign;
        X86_IO_PORT_IN8 = 45, X86IOPortIn8;
        X86_IO_PORT_IN16 = 46, X86IOPortIn16;
        X86_IO_PORT_IN32 = 47, X86IOPortIn32;
        X86_IO_PORT_OUT8 = 48, X86IOPortOut8;
        X86_IO_PORT_OUT16 = 49, X86IOPortOut16;
        X86_IO_PORT_OUT32 = 50, X86IOPortOut32;
        X86_IRQ_ISSUE_IRQ_HANDLER_IOAPIC = 51, X86IRQIssueIRQHandlerIOAPIC;
        X86_IRQ_ISSUE_IRQ_HANDLER_MSI = 52, X86IRQIssueIRQHandlerMSI;
    }
}

/// Object types, as Retype takes them.
pub mod object_type {
    numbers! { u64;
        UNTYPED = 0, seL4_UntypedObject;
        TCB = 1, seL4_TCBObject;
        ENDPOINT = 2, seL4_EndpointObject;
        NOTIFICATION = 3, seL4_NotificationObject;
        CNODE = 4, seL4_CapTableObject;
        PDPT = 5, seL4_X86_PDPTObject;
        PML4 = 6, seL4_X64_PML4Object;
        PAGE = 7, seL4_X86_4K;
        LARGE_PAGE = 8, seL4_X86_LargePageObject;
        PAGE_TABLE = 9, seL4_X86_PageTableObject;
        PAGE_DIRECTORY = 10, seL4_X86_PageDirectoryObject;
    }
}

/// The labels of fault messages.
pub mod fault {
    numbers! { u64;
        CAP = 1, seL4_Fault_CapFault;
        UNKNOWN_SYSCALL = 2, seL4_Fault_UnknownSyscall;
        USER_EXCEPTION = 3, seL4_Fault_UserException;
        VM = 5, seL4_Fault_VMFault;
    }
}

/// The labels and object types that uicom adds to the kernel.
pub mod extension {
    numbers! { u64;
        UINTR_NOTIF_OBJECT = 11, seL4_X86_UINTRNotifObject;
        UIPI_CAP_OBJECT = 12, seL4_X86_UIPICapObject;
        SET_VECTOR = 53, X86UINTRNotifSetVector;
        CLEAR_VECTOR = 54, X86UINTRNotifClearVector;
        INSTALL_HANDLER = 55, X86UINTRNotifInstallHandler;
        UNINSTALL_HANDLER = 56, X86UINTRNotifUninstallHandler;
        INSTALL_UPID = 57, X86UINTRNotifInstallUPID;
        UNINSTALL_UPID = 58, X86UINTRNotifUninstallUPID;
        DEBUG_TRIGGER = 59, X86UINTRNotifDebugTrigger;
        INSTALL_UITT = 60, X86UIPICapInstallUITT;
        UNINSTALL_UITT = 61, X86UIPICapUninstallUITT;
        REQUEST_UITTE = 62, X86UIPICapRequestUITTe;
        REPLACE_UITTE = 63, X86UIPICapReplaceUITTe;
        RELEASE_UITTE = 64, X86UIPICapReleaseUITTe;
        BENCH_READ = 65, X86BenchCapRead;
        READ_EVENT_COUNTS = 66, X86EventCountsRead;
        SET_BUDGET = 67, X86TCBSetBudget;
        SHARE_BUDGET = 68, X86TCBShareBudget;
        CLEAR_BUDGET = 69, X86TCBClearBudget;
        READ_OVERRUNS = 70, X86TCBReadOverruns;
        SET_ALARM = 71, X86IRQControlSetAlarm;
        GRANT_TIMER = 72, X86IRQControlGrantTimer;
        SET_TICK = 73, X86IRQHandlerSetTick;
        SET_RELAY = 74, X86IRQControlSetRelay;
    }
}
