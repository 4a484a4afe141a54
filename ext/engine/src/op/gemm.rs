//! Matrix products: `c = alpha * a * b + beta * c`, all row-major.

use std::sync::atomic::{AtomicBool, Ordering};

use super::effects::are_large;
use super::{Barrier, Buffers, Effects, Keyword, Kind, Op, Scalar, Scalars, Setting, Settings, Setup, Type, Work};
use crate::{Buffer, DType, Device, Number, Result};

/// The largest is cuBLAS's.
const SIZE: Type = Type::Count { max: i32::MAX as u32 };

pub static KIND: Kind = Kind {
    name: "gemm",
    keywords: &[
        Keyword::new("a", Type::Buffer, "gemm's a"),
        Keyword::new("b", Type::Buffer, "gemm's b"),
        Keyword::new("c", Type::Buffer, "gemm's c"),
        Keyword::new("m", SIZE, "gemm's m"),
        Keyword::new("n", SIZE, "gemm's n"),
        Keyword::new("k", SIZE, "gemm's k"),
        Keyword::new("alpha", Type::Scalar, "gemm's alpha"),
        Keyword::new("beta", Type::Scalar, "gemm's beta"),
        Keyword::new("transpose_a", Type::Flag, "gemm's transpose_a"),
        Keyword::new("transpose_b", Type::Flag, "gemm's transpose_b"),
    ],
    is_plain: false,
    build: |settings| Gemm::build(settings, None),
};

/// The sizes and layout of a product: `a` is m × k, `b` is k × n and `c` is m × n, after any transposing.
#[derive(Clone, Copy, PartialEq)]
pub struct Product {
    pub m: u32,
    pub n: u32,
    pub k: u32,
    pub transpose_a: bool,
    pub transpose_b: bool,
}

#[derive(Clone)]
pub struct Gemm {
    /// `a`, `b` and `c`, as they were given.
    pub matrices: [Buffer; 3],
    pub product: Product,
    /// `alpha` and `beta`.
    pub factors: [f64; 2],
    scalars: [Scalar; 2],
    /// It has one once it is in a plan or on a stream.
    pub workspace: Option<Buffer>,
}

impl Gemm {
    fn build(mut settings: Settings, workspace: Option<Buffer>) -> Result<Work> {
        let (a, b, c) = (settings.buffer("a")?, settings.buffer("b")?, settings.buffer("c")?);
        let (m, n, k) = (settings.count("m")?, settings.count("n")?, settings.count("k")?);
        let (transpose_a, transpose_b) = (settings.flag("transpose_a")?, settings.flag("transpose_b")?);
        let (alpha, beta) = (settings.scalar("alpha")?, settings.scalar("beta")?);
        if !matches!(c.dtype(), DType::F16 | DType::BF16 | DType::F32 | DType::F64) {
            bail!(Type, "gemm multiplies float16, bfloat16, float32 or float64, but c is {c}");
        }
        for (name, matrix, rows, columns) in [("a", &a, m, k), ("b", &b, k, n), ("c", &c, m, n)] {
            c.device().expect("c", matrix.device(), name)?;
            if matrix.dtype() != c.dtype() {
                bail!(Type, "gemm does not convert, but {name} is {matrix} and c is {c}");
            }
            let needed = rows as usize * columns as usize;
            if matrix.length() < needed {
                bail!(Argument, "gemm needs {rows} × {columns} = {needed} elements in {name}, but that is {matrix}");
            }
        }
        let factor = |name: &str, scalar: Scalar| scalar.number.float64().map_err(|error| error.about(name));
        let factors = [factor("alpha:", alpha)?, factor("beta:", beta)?];
        let product = Product { m, n, k, transpose_a, transpose_b };
        let gemm = Self { matrices: [a, b, c], product, factors, scalars: [alpha, beta], workspace };
        let [a, b, c] = gemm.used();
        if let Some((name, _)) = [("a", a), ("b", b)].iter().find(|(_, input)| input.overlaps(&c)) {
            bail!(Argument, "gemm's c overlaps {name}, which a GPU leaves undefined; write to another buffer");
        }
        Ok(Work::Gemm(gemm.into()))
    }

    /// The elements of `a`, `b` and `c` that the product covers.
    pub fn used(&self) -> [Buffer; 3] {
        let [m, n, k] = [self.product.m, self.product.n, self.product.k].map(|size| size as usize);
        let [a, b, c] = &self.matrices;
        [a.first(m * k), b.first(k * n), c.first(m * n)]
    }
}

impl Op for Gemm {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn device(&self) -> Option<Device> {
        Some(self.matrices[2].device())
    }

    fn settings(&self) -> Settings {
        let Product { m, n, k, transpose_a, transpose_b } = self.product;
        let sizes = [m, n, k].map(|size| Number::Signed(size.into()).into());
        let flags = [transpose_a, transpose_b].map(|flag| Number::Bool(flag).into());
        let scalars = sizes.into_iter().chain(self.scalars).chain(flags).map(Setting::Scalar);
        let values = self.matrices.iter().cloned().map(Setting::Buffer).chain(scalars);
        Settings::default().merged(KIND.keywords.iter().map(|keyword| keyword.name).zip(values))
    }

    fn changed(&self, changes: Settings) -> Result<Work> {
        Self::build(self.settings().merged(changes), self.workspace.clone())
    }

    fn buffers(&self) -> Buffers<'_> {
        self.matrices.iter().chain(&self.workspace).collect()
    }

    fn scalars(&self) -> Scalars {
        Scalars::from_slice(&self.scalars)
    }

    fn is_empty(&self) -> bool {
        self.product.m == 0 || self.product.n == 0
    }

    fn setup(&self) -> Option<Setup> {
        static IS_LOADED: AtomicBool = AtomicBool::new(false);
        let backend = self.matrices[2].device().backend();
        let load = || backend.prepare_gemm().map(|()| IS_LOADED.store(true, Ordering::Relaxed));
        (!IS_LOADED.load(Ordering::Relaxed)).then(|| Box::new(load) as Setup)
    }

    fn needs_workspace(&self) -> bool {
        true
    }

    fn prepared(&self, workspace: Option<Buffer>) -> Option<Work> {
        Some(Work::Gemm(Self { workspace, ..self.clone() }.into()))
    }

    fn runs_as(&self, other: &Work) -> bool {
        let Work::Gemm(other) = other else { return false };
        self.matrices == other.matrices
            && self.workspace.as_ref().map(Buffer::address) == other.workspace.as_ref().map(Buffer::address)
            && self.product == other.product
            && self.factors.map(f64::to_bits) == other.factors.map(f64::to_bits)
    }

    fn effects(&self) -> Result<Effects<'_>, Barrier> {
        Ok(Effects { accesses: self.buffers().into_iter().zip([false, false, true, true]).collect(), cost: 1 })
    }

    fn is_large(&self) -> bool {
        are_large(&self.used())
    }
}
