# frozen_string_literal: true

# A file of random kernels. Each mixes one buffer into another, and reaches both in some roundabout way.
class RandomKernels
  # One way to a buffer. In the C++, `@` stands for the operand's name. `arguments` takes the buffer, and a decoy: a
  # buffer whose address goes into the pointer and cancels out.
  Route = Struct.new(:parameters, :pointer, :arguments)

  pair = ->(buffer, decoy) { [decoy.address, buffer.address] }
  table = ->(*words) { CudaGraph::Buffer.from(words, dtype: :uint64) }

  # The optimizer must see through these.
  TRACEABLE = [
    Route.new("word* @", "@", ->(buffer, _) { [buffer] }),
    Route.new("word* @, size_t @n", "@ + @n", ->(buffer, _) { [buffer, 0] }),
    Route.new("word* @, const u64* @t", "@ + @t[0]", ->(buffer, _) { [buffer, table[0]] }),
    Route.new("word* @, int @n", "(word*)((char*)@ + @n)", ->(buffer, _) { [buffer, 0] }),
    Route.new("word* @, size_t @n", "(word*)((char*)@ + blockIdx.y * @n)", ->(buffer, _) { [buffer, 512] }),
    Route.new("word* @", "(word*)(((u64)@ + 3) & ~3ull)", ->(buffer, _) { [buffer] }),
    Route.new("word* @, word* @d, int @n", "(@n ? @ : @d)", ->(buffer, decoy) { [buffer, decoy, 1] }),
    Route.new("Pair @", "@.to", ->(buffer, decoy) { [{ to: buffer, from: decoy }] }),
    Route.new("Pair @", "(@.to ? @.to : @.from)", ->(buffer, _) { [{ from: buffer }] }),
    Route.new("View @", "@.rows[1] + @.start", ->(buffer, decoy) { [{ rows: [decoy, buffer] }] }),
    Route.new("View @", "@.rows[0] + @.steps[i % 2]", ->(buffer, _) { [{ rows: [buffer], steps: [0, 0] }] }),
    Route.new("const __grid_constant__ View @", "@.either.pointer", ->(it, _) { [{ either: { pointer: it } }] })
  ].freeze

  HIDDEN = [
    Route.new("word* @, Pair @p", "@p.to + (@ - @p.from)", ->(*all) { [all.last, pair[*all].pack("Q2")] }),
    Route.new("word* @, word** @t", "@t[1] + (@ - @t[0])", ->(*all) { [all.last, table[*pair[*all]]] }),
    Route.new("word* @, u64 @a, u64 @b", "(word*)@b + (@ - (word*)@a)", ->(*all) { [all.last, *pair[*all]] }),
    Route.new("word* @, long long @n", "(word*)((u64)@ + @n)", ->(*all) { [all.last, -pair[*all].reduce(:-)] }),
    Route.new("word* @, u64 @x", "(word*)((u64)@ ^ @x)", ->(*all) { [all.last, pair[*all].reduce(:^)] }),
    Route.new("word* @, u64 @a, int @n", "(@n ? (word*)@a : @)", ->(buffer, decoy) { [decoy, buffer.address, 1] }),
    Route.new("word* @, Halves @h", "(word*)((u64)@ + ((u64)@h.high << 32 | @h.low))",
              ->(*all) { [all.last, [-pair[*all].reduce(:-)].pack("q")] }),
    Route.new("View @", "@.rows[@.start]", ->(buffer, decoy) { [{ rows: [decoy, buffer], start: 1 }] }),
    Route.new("View @", "@.either.pointer", ->(it, decoy) { [{ rows: [decoy], either: { number: it.address } }] }),
    Route.new("View @", "@.rows[1]", ->(*all) { [{ rows: pair[*all].pack("Q2"), either: { pointer: all.last } }] }),
    Route.new("View @", "(word*)((u64)@.rows[0] + @.start)",
              ->(*all) { [{ rows: [all.last], start: -pair[*all].reduce(:-) }] }),
    Route.new("Packed @", "@.to", ->(buffer, decoy) { [{ from: decoy, to: buffer }] })
  ].freeze

  # What may then be done with the pointer `@`, without changing it.
  DETOURS = ["@", "@", "(@ + salt) - salt", "unchanged(@)", "walked(@, salt)"].freeze

  BODIES = ["out[i] = out[i] * 31 + in[i] + salt;", "out[i] = in[i] * 7 + salt;", "atomicAdd(out + i, in[i] + salt);",
            "for (word turn = 0; turn <= salt; turn++) out[i] = out[i] * 3 + in[i];"].freeze

  # Each may tell other work that all before it is done.
  SIGNALS = ["__threadfence(); atomicExch(out + i, salt);", "*(volatile word*)(out + i) = salt;",
             'asm volatile("red.add.relaxed.gpu.u32 [%0], 1;" :: "l"(out + i) : "memory");'].freeze

  PRELUDE = <<~CUDA
    typedef unsigned word;
    typedef unsigned long long u64;
    struct Pair { word *from, *to; };
    union Either { word* pointer; u64 number; };
    struct alignas(16) View { word* rows[2]; long long start; Either either; int steps[2]; };
    struct __attribute__((packed)) Packed { word* from; char tag; word* to; };
    struct Halves { word low, high; };
    __device__ __noinline__ word* unchanged(word* p) { asm volatile("" : "+l"(p)); return p; }
    __device__ word* walked(word* p, word steps) {
      #pragma unroll 1
      for (word step = 0; step < 2 * steps; step++) p += step % 2 ? -1 : 1;
      return p;
    }
  CUDA

  Recipe = Struct.new(:name, :routes, :detours, :body) do
    def signal? = SIGNALS.include?(body)

    def traceable? = !signal? && (routes - TRACEABLE).empty?

    def source
      operands = %w[out in].zip(routes, detours)
      parameters = operands.map { |operand, route| route.parameters.gsub("@", "#{operand}_") }
      pointers = operands.map do |operand, route, detour|
        "word* #{operand} = #{detour.sub("@", "(#{route.pointer.gsub("@", "#{operand}_")})")};"
      end
      <<~CUDA
        __global__ void #{name}(#{parameters.join(", ")}, word salt) {
          int i = blockIdx.x * blockDim.x + threadIdx.x;
          #{pointers.join(" ")}
          #{body}
        }
      CUDA
    end
  end

  attr_reader :recipes, :program

  def initialize(seed, count)
    @random = Random.new(seed)
    @recipes = Array.new(count) do |index|
      Recipe.new("k#{index}", [route, route], Array.new(2) { pick(DETOURS) }, pick(rare? ? SIGNALS : BODIES))
    end
    @program = CudaGraph.compile(PRELUDE + @recipes.map(&:source).join)
  end

  private

  def pick(choices) = choices.sample(random: @random)

  def rare? = @random.rand(6).zero?

  def route = pick(rare? ? HIDDEN : TRACEABLE)
end
