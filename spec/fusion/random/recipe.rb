# frozen_string_literal: true

require_relative "traversals"

module RandomFusion
  # What a program's buffers hold. `types` are those that its kernels take them as, with the elements in each.
  Family = Struct.new(:dtype, :scalar, :types, :formulas)

  # `a` is read from the input and `b` from the output. A bare product and a bare sum invite the assembler to contract
  # one kernel's result into the next.
  FLOAT_FORMULAS = ["a * S(0.7f)", "a * S(0.1f * (salt % 9 + 1))", "a + b", "a + S(0.3f)", "b - a", "a",
                    "a * S(0.37f) + b * S(0.41f)", "a * (b * b < S(1) ? b : S(0.9f))",
                    "(a + S(0.1f)) * S(0.6f) - b * S(0.3f)", "a / (S(1.5f) + b * b)", "-a * S(0.9f)"].freeze
  INTEGER_FORMULAS = ["a * 31u + salt", "a + b + 1", "b * 33u + (a ^ salt)", "a < b ? a + 1 : b - salt", "a", "salt",
                      "(a >> 3) + b * 5u", "b + a / 3"].freeze
  INTEGER_TYPES = { "unsigned" => 1, "int" => 1, "unsigned char" => 1/4r, "signed char" => 1/4r, "short" => 1/2r,
                    "unsigned long long" => 2, "uint2" => 2, "uint4" => 4, "uchar4" => 1 }.freeze
  FAMILIES = [
    Family.new(:uint32, "unsigned", INTEGER_TYPES, INTEGER_FORMULAS),
    Family.new(:float32, "float", { "float" => 1, "float2" => 2, "float4" => 4 }, FLOAT_FORMULAS),
    Family.new(:float64, "double", { "double" => 1, "double2" => 2 }, FLOAT_FORMULAS),
    Family.new(:float16, "__half", { "__half" => 1 }, FLOAT_FORMULAS)
  ].freeze

  # One random kernel. It has no race as long as its input and output lie apart, or are the same and it is `in_place?`.
  class Recipe
    # Each gives every `i` an element of its own, below `n + SLACK` or, with a stride, twice that.
    SLACK = 8
    PLACES = [*["i"] * 12, "i + 1", "i + shift", "i + shift", "2 * i", "2 * i + 1", "n - 1 - i", "i % w * h + i / w",
              "(i + 3) % n", "i ^ 1"].freeze
    SOURCES = [*PLACES, "i / 2", "i % w", "i / w", "0", "i & ~31", "i > 0 ? i - 1 : 0", "min((int)i + w, n - 1)",
               "bits(in[i]) % n", "i - i % w", "blockIdx.x % n"].freeze
    # How `a`, `b` and `salt` reach `*to`, and what else that touches.
    STORES = [
      *[["*to = f(a, *to, salt);"]] * 10,
      ["if (bits(a) & 4) *to = f(a, *to, salt);"],
      ["if (salt & 1) *to = f(a, a, salt);"],
      ["T b = *to; *to = a; if (bits(b) & 2) *to = f(a, b, salt);"],
      ["for (int k = 0; k <= salt % 3; k++) *to = f(a, *to, salt);"],
      ["T own[4] = {a, *to, a, a}; own[salt % 4] = f(a, *to, salt); *to = own[bits(a) % 4];"],
      ["put(to, f(a, *to, salt));"],
      ["*to = f(a, *to, salt + table[i % 4]);"],
      ["*to = f(a, *to, salt); if (i < 64) state[i] = state[i] * 3 + bits(a);", :state],
      ["*to = f(a, *to, salt + state[(i + 1) % 64]);", :state],
      ["*to = f(a, *to, salt); atomicAdd(&counts[i % 8], bits(a));", :counts],
      ["atomicMax(&counts[bits(a) % 8], bits(a) + salt);", :counts],
      ["*to = f(a, *to, salt + counts[i % 8]);", :counts]
    ].freeze
    PARAMETERS = "int n; int w; int h; int shift; unsigned salt; const E* from; E* into; unsigned* counts"

    attr_reader :name, :launch, :width

    def initialize(name, family, random)
      @name = name
      @family = family
      @random = random
      @is_teamwork = chance(5)
      @launch, @code = pick(@is_teamwork ? TEAMWORK : TRAVERSALS).to_a
      @type, @width = chance(3) ? pick(types) : types.first
      @place = pick(PLACES)
      @sources = if chance(2)
                   [@place]
                 else
                   Array.new(chance(4) ? 2 : 1) { pick(SOURCES) }
                 end
      @store, @variable = pick(STORES)
      @formula = pick(family.formulas)
      @passing = pick(%i[plain plain plain restrict struct])
    end

    def in_place? = @sources.uniq == [@place] && @passing != :restrict

    def struct? = @passing == :struct

    def dynamic? = @code.include?("dynamic")

    # Whether it touches nothing but its input and output.
    def contained? = @variable.nil?

    # How many elements of its input and of its output it may touch.
    def extents(n) = [@sources, [@place]].map { |all| ((n + SLACK) * (all.any?(/2 \*/) ? 2 : 1) * width).ceil }

    def source
      <<~CUDA
        namespace of_#{name} { typedef #{@type} T; #{function} }
        __global__ void #{name}(#{parameters}) {
          using namespace of_#{name}; #{fields if struct?}
          const T* in = (const T*)from; T* out = (T*)into;
          #{body}
        }
      CUDA
    end

    private

    def pick(choices) = choices.sample(random: @random)

    def chance(one_in) = @random.rand(one_in).zero?

    def types = @family.types.to_a.reject { |type, _| @is_teamwork && type.match?(/\d/) }

    def parameters
      return "Job job" if struct?

      PARAMETERS.tr(";", ",").gsub("E*", @passing == :restrict ? "E* __restrict__" : "E*")
    end

    def fields = PARAMETERS.split("; ").map { |field| "#{field} = job.#{field[/\w+\z/]};" }.join(" ")

    def function
      lanes = %w[x y z w].first(@type[/\d/].to_i)
      each = lanes.zip(lanes.rotate).map { |own, other| "g(a.#{own}, b.#{other}, salt)" }
      "typedef #{lanes.empty? ? "T" : "decltype(T::x)"} S; " \
        "__device__ S g(S a, S b, unsigned salt) { return #{@formula}; } " \
        "__device__ T f(T a, T b, unsigned salt) { return #{lanes.empty? ? "g(a, b, salt)" : "{#{each.join(", ")}}"}; }"
    end

    def body
      load = @sources.map { |index| "in[#{index}]" }.reduce { |one, other| "f(#{one}, #{other}, salt)" }
      @code.sub("WORK", "T a = LOAD; STORE").sub("LOAD", load).sub("STORE") { "T* to = out + (#{@place}); #{@store}" }
    end
  end
end
