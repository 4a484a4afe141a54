//! Everything that can go wrong.

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each variant is one Ruby exception class.
#[derive(Debug, derive_more::Display)]
pub enum Error {
    Argument(String),
    Type(String),
    Range(String),
    Index(String),
    Key(String),
    InvalidOperation(String),
    Capture(String),
    #[display(
        "CUDA cannot be used in this process: it was forked after its parent had used a device. Let each child make \
         the first use: in Puma from on_worker_boot, not while preloading; in a parallel test runner from the \
         examples, not while spec files load"
    )]
    Forked,
    #[display("{message}")]
    Driver {
        code: u32,
        message: String,
    },
    #[display("{message}")]
    KernelFault {
        code: u32,
        message: String,
    },
    #[display("{message}")]
    Compile {
        message: String,
        log: String,
    },
    #[display("{}", _0.message)]
    Architecture(Box<Refusal>),
    /// A file is damaged, or of another kind.
    Format(String),
    #[display("{message}")]
    Io {
        errno: i32,
        message: String,
    },
    Hazard(String),
    Communicator(String),
    OutOfMemory(String),
    NoDevice(String),
    LibraryNotFound(String),
    Unsupported(String),
    /// A host block raised. The token stands for the exception, and only the binding can read it.
    #[display("a host block raised")]
    Raised(usize),
}

/// Why a card cannot run an image.
#[derive(Debug)]
pub struct Refusal {
    pub message: String,
    pub target: Option<String>,
    pub capability: String,
    pub device_name: String,
}

impl Error {
    /// What [`bail!`] calls. Being cold, it moves the code for every message out of the way of the calls that succeed.
    #[cold]
    pub fn formatted(variant: fn(String) -> Self, message: std::fmt::Arguments) -> Self {
        variant(message.to_string())
    }

    /// Says whose argument was bad: `"saxpy: argument 2"` before `"must be a number"`.
    #[cold]
    pub fn about(self, subject: impl std::fmt::Display) -> Self {
        match self {
            Self::Argument(text) => Self::Argument(format!("{subject} {text}")),
            Self::Type(text) => Self::Type(format!("{subject} {text}")),
            Self::Range(text) => Self::Range(format!("{subject} {text}")),
            other => other,
        }
    }
}

/// Returns an [`Error`] of the named variant with a formatted message.
#[macro_export]
macro_rules! bail {
    ($variant:ident, $($format:tt)*) => {
        return Err($crate::Error::formatted($crate::Error::$variant, format_args!($($format)*)).into())
    };
}
