//! Matrix products: `c = alpha * a * b + beta * c + bias`, all row-major.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{Barrier, Buffers, Effects, Keyword, Kind, Op, Scalar, Scalars, Setting, Settings, Setup, Type, Work};
use crate::cost::Cost;
use crate::{Buffer, DType, Device, Result, StridedView, Strides};

/// The largest is cuBLAS's.
const SIZE: Type = Type::Count { max: i32::MAX as u32 };
const LEADING: Type = Type::OptionalCount { max: i32::MAX as u64 };
const STRIDE: Type = Type::OptionalCount { max: i64::MAX as u64 };
/// For each matrix, its own keyword and those of its leading dimension and its stride.
const OPERANDS: [[&str; 3]; 3] = [["a", "lda", "stride_a"], ["b", "ldb", "stride_b"], ["c", "ldc", "stride_c"]];

static KEYWORDS: [Keyword; 19] = [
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
    Keyword::new("batch", SIZE, "gemm's batch"),
    Keyword::new("lda", LEADING, "gemm's lda"),
    Keyword::new("ldb", LEADING, "gemm's ldb"),
    Keyword::new("ldc", LEADING, "gemm's ldc"),
    Keyword::new("stride_a", STRIDE, "gemm's stride_a"),
    Keyword::new("stride_b", STRIDE, "gemm's stride_b"),
    Keyword::new("stride_c", STRIDE, "gemm's stride_c"),
    Keyword::new("bias", Type::OptionalBuffer, "gemm's bias"),
    Keyword::new("tf32", Type::Flag, "gemm's tf32"),
];

pub static KIND: Kind =
    Kind { name: "gemm", keywords: &KEYWORDS, is_plain: false, build: |settings| Gemm::build(&settings, None) };

/// The sizes and layout of a product: `a` is m × k, `b` is k × n and `c` is m × n, after any transposing.
#[derive(Clone, Copy, PartialEq)]
pub struct Product {
    pub m: u32,
    pub n: u32,
    pub k: u32,
    pub transpose_a: bool,
    pub transpose_b: bool,
    pub batch: u32,
    /// Whether `float32` inputs may be rounded to TF32.
    pub tf32: bool,
}

#[derive(Clone)]
pub struct Gemm {
    /// `a`, `b` and `c`, as they are stored.
    pub matrices: [StridedView; 3],
    /// Their leading dimensions and strides as they were given, so that a default follows a change of size.
    layouts: [[Option<usize>; 2]; 3],
    pub bias: Option<Buffer>,
    pub product: Product,
    /// `alpha` and `beta`.
    pub factors: [f64; 2],
    scalars: [Scalar; 2],
    /// It has one once it is in a plan or on a stream.
    pub workspace: Option<Buffer>,
}

impl Product {
    /// The elements of `buffer` that the operand at `index` in [`OPERANDS`] has.
    fn view(self, index: usize, buffer: &Buffer, [leading, stride]: [Option<usize>; 2]) -> Result<StridedView> {
        let ([name, leading_name, _], Self { m, n, k, batch, .. }) = (OPERANDS[index], self);
        let [rows, width] = [[m, k], [k, n], [m, n]][index].map(|size| size as usize);
        let (rows, width) =
            if [self.transpose_a, self.transpose_b, false][index] { (width, rows) } else { (rows, width) };
        let pitch = leading.unwrap_or(width);
        if pitch < width {
            bail!(Argument, "gemm's {leading_name} is {pitch}, but each row of {name} has {width} elements");
        }
        let strides = Strides { width, rows, pitch, batch: batch as usize, stride: stride.unwrap_or(rows * pitch) };
        let Some(view) = StridedView::new(buffer.clone(), strides) else {
            let needed = strides.span();
            if needed == rows as u128 * width as u128 {
                bail!(Argument, "gemm needs {rows} × {width} = {needed} elements in {name}, but that is {buffer}");
            }
            bail!(
                Argument,
                "gemm needs {needed} elements in {name}, for a batch of {batch} matrices {} apart, each of {rows} rows of \
                 {width} that are {pitch} apart; but that is {buffer}",
                strides.stride
            )
        };
        Ok(view)
    }
}

impl Gemm {
    fn build(settings: &Settings, workspace: Option<Buffer>) -> Result<Work> {
        let [a, b, c, m, n, k, alpha, beta, transpose_a, transpose_b, batch, layouts @ .., bias, tf32] =
            &settings.all_given(&KEYWORDS);
        let (a, b, c, bias) = (a.buffer()?, b.buffer()?, c.buffer()?, bias.buffer().ok().cloned());
        let product = Product {
            m: m.count()? as u32,
            n: n.count()? as u32,
            k: k.count()? as u32,
            transpose_a: transpose_a.flag()?,
            transpose_b: transpose_b.flag()?,
            batch: batch.count()? as u32,
            tf32: tf32.flag()?,
        };
        check_types([a, b, c], bias.as_ref())?;
        if let Some(bias) = bias.as_ref().filter(|bias| bias.length() != product.n as usize) {
            bail!(Argument, "gemm's bias must have n = {} elements, but it is {bias}", product.n);
        }
        let (leading, strides) = layouts.split_at(OPERANDS.len());
        let layout = |index: usize| [leading[index].count().ok(), strides[index].count().ok()];
        let layouts = [layout(0), layout(1), layout(2)];
        let matrices =
            [product.view(0, a, layouts[0])?, product.view(1, b, layouts[1])?, product.view(2, c, layouts[2])?];
        check_apart(&matrices, bias.as_ref())?;
        let (alpha, beta) = (alpha.scalar()?, beta.scalar()?);
        let factor = |name: &str, scalar: Scalar| scalar.number.float64().map_err(|error| error.about(name));
        let factors = [factor("alpha:", alpha)?, factor("beta:", beta)?];
        Ok(Work::Gemm(Self { matrices, layouts, bias, product, factors, scalars: [alpha, beta], workspace }.into()))
    }

    fn result(&self) -> &Buffer {
        &self.matrices[2].buffer
    }

    /// `layouts` has a leading dimension and a stride for each operand.
    fn settings_with(&self, layouts: [[Option<usize>; 2]; 3]) -> Settings {
        let Product { m, n, k, transpose_a, transpose_b, batch, tf32 } = self.product;
        let mut settings = Settings::from([
            ("alpha", Setting::Scalar(self.scalars[0])),
            ("beta", Setting::Scalar(self.scalars[1])),
            ("bias", self.bias.clone().map_or(Setting::Nil, Setting::Buffer)),
        ]);
        settings.extend(
            [("m", m), ("n", n), ("k", k), ("batch", batch)].map(|(name, it)| (name, Setting::count(it as usize))),
        );
        let flags = [("transpose_a", transpose_a), ("transpose_b", transpose_b), ("tf32", tf32)];
        settings.extend(flags.map(|(name, flag)| (name, Setting::flag(flag))));
        for ((names, view), [leading, stride]) in OPERANDS.into_iter().zip(&self.matrices).zip(layouts) {
            let values = [Setting::Buffer(view.buffer.clone()), Setting::count(leading), Setting::count(stride)];
            settings.extend(names.into_iter().zip(values));
        }
        settings
    }
}

fn check_types([a, b, c]: [&Buffer; 3], bias: Option<&Buffer>) -> Result<()> {
    if !matches!(c.dtype(), DType::F16 | DType::BF16 | DType::F32 | DType::F64) {
        bail!(Type, "gemm multiplies float16, bfloat16, float32 or float64, but c is {c}");
    }
    let widens = c.dtype() == DType::F32 && a.dtype() == b.dtype() && matches!(a.dtype(), DType::F16 | DType::BF16);
    for (name, input, may_widen) in [("a", Some(a), widens), ("b", Some(b), widens), ("bias", bias, false)] {
        let Some(input) = input else { continue };
        c.device().expect("c", input.device(), name)?;
        if input.dtype() != c.dtype() && !may_widen {
            bail!(
                Type,
                "gemm does not convert, but {name} is {input} and c is {c}; only a and b of one 16-bit dtype can go with a \
                 float32 c"
            );
        }
    }
    Ok(())
}

fn check_apart([a, b, c]: &[StridedView; 3], bias: Option<&Buffer>) -> Result<()> {
    if c.overlaps_itself() {
        bail!(Argument, "with stride_c: {}, the matrices of gemm's c overlap one another", c.strides.stride);
    }
    let bias = bias.cloned().map(StridedView::whole);
    let inputs = [("a", Some(a)), ("b", Some(b)), ("bias", bias.as_ref())];
    match inputs.iter().find(|(_, input)| input.is_some_and(|input| input.overlaps(c))) {
        Some((name, _)) => {
            bail!(Argument, "gemm's c overlaps {name}, which a GPU leaves undefined; write to another buffer")
        }
        None => Ok(()),
    }
}

impl Op for Gemm {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn device(&self) -> Option<Device> {
        Some(self.result().device())
    }

    fn settings(&self) -> Settings {
        self.settings_with(self.layouts)
    }

    fn report(&self) -> Settings {
        self.settings_with(self.matrices.each_ref().map(|view| [Some(view.strides.pitch), Some(view.strides.stride)]))
    }

    fn changed(&self, changes: Settings) -> Result<Work> {
        Self::build(&self.settings().merged(changes), self.workspace.clone())
    }

    fn buffers(&self) -> Buffers<'_> {
        let [a, b, c] = self.matrices.each_ref().map(|view| &view.buffer);
        let mut buffers = Buffers::new();
        let all = [Some(a), Some(b), self.bias.as_ref(), Some(c), self.workspace.as_ref()];
        all.iter().flatten().for_each(|buffer| buffers.push(buffer));
        buffers
    }

    fn scalars(&self) -> Scalars {
        Scalars::from_slice(&self.scalars)
    }

    fn is_empty(&self) -> bool {
        self.matrices[2].strides.is_empty()
    }

    fn setup(&self) -> Option<Setup> {
        static IS_LOADED: AtomicBool = AtomicBool::new(false);
        let backend = self.result().device().backend();
        let load = || backend.prepare_gemm().map(|()| IS_LOADED.store(true, Ordering::Relaxed));
        (!IS_LOADED.load(Ordering::Relaxed)).then(|| Box::new(load) as Setup)
    }

    fn needs_workspace(&self) -> bool {
        true
    }

    fn runs_as(&self, other: &Work) -> bool {
        let Work::Gemm(other) = other else { return false };
        self.matrices == other.matrices
            && self.bias == other.bias
            && self.workspace.as_ref().map(Buffer::address) == other.workspace.as_ref().map(Buffer::address)
            && self.product == other.product
            && self.factors.map(f64::to_bits) == other.factors.map(f64::to_bits)
    }

    fn effects(&self) -> Result<Effects<'_>, Barrier> {
        let inputs = 2 + usize::from(self.bias.is_some());
        let accesses =
            self.buffers().into_iter().enumerate().map(|(index, buffer)| (buffer, index >= inputs)).collect();
        let Product { m, n, k, batch, .. } = self.product;
        let (products, card) =
            ([m, n, k, batch].into_iter().map(f64::from).product(), self.matrices[0].buffer.device().card());
        let bytes = self.matrices.iter().map(StridedView::bytesize).fold(0, usize::saturating_add);
        Ok(Effects { accesses, cost: Cost::of_product(card, products, k, bytes) })
    }
}
