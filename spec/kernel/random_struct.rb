# frozen_string_literal: true

# A random C++ struct or union, with a value for it and the numbers that a kernel should then find in it.
class RandomStruct
  # `numbers` has a pair for each scalar: the C++ that follows the value's name to reach it, and what it holds.
  Sample = Struct.new(:value, :numbers) do
    def within(step) = numbers.map { |path, number| [step + path, number] }

    def zeroed = Sample.new(nil, numbers.map { |path, _| [path, 0] })
  end

  # `declaration` has `@` in place of the name.
  Member = Struct.new(:declaration, :sample)

  INTEGERS = { "signed char" => -8, "unsigned char" => 8, "short" => -16, "unsigned short" => 16, "int" => -32,
               "unsigned" => 32, "long long" => -64, "unsigned long" => 64 }.freeze

  attr_reader :name, :source, :sample

  # All that is in a packed struct is packed too, or the compiler makes misaligned loads of it.
  def initialize(random, name, depth = 0, may_be_union: true, packed: false)
    @random = random
    @name = name
    @depth = depth
    @source = +""
    @is_packed = packed || one_in(3)
    may_be_union && one_in(5) ? define_union : define_struct
  end

  def kernel
    stores = sample.numbers.each_with_index.map { |(path, _), index| "out[#{index}] = value#{path};" }
    "#{source}__global__ void read_#{name}(double* out, #{name} value) { #{stores.join(" ")} }\n"
  end

  private

  def one_in(count) = @random.rand(count).zero?

  def members = Array.new(@random.rand(1..5)) { |index| ["#{name}_#{index}", member("#{name}_#{index}")] }.to_h

  def define_union
    all = members
    field, chosen = all.to_a.sample(random: @random)
    declare("union", "", all)
    @sample = Sample.new({ field => chosen.sample.value }, chosen.sample.within(".#{field}"))
  end

  def define_struct
    base = nested("#{name}b", may_be_union: false) if @depth < 2 && one_in(3)
    all = members
    declare("struct", base && ": #{base.name}", all)
    @sample = all.reduce(base&.sample || Sample.new({}, [])) { |sample, (field, it)| with(sample, field, it.sample) }
  end

  def with(whole, field, part)
    return Sample.new(whole.value, whole.numbers + part.zeroed.within(".#{field}")) if one_in(6)

    Sample.new(whole.value.merge(field.to_sym => part.value), whole.numbers + part.within(".#{field}"))
  end

  # A constructor lets a derived struct use the tail padding.
  def declare(keyword, base, all)
    fields = all.map { |field, member| "#{member.declaration.sub("@", field)};" }
    constructor = "__device__ #{name}() {}" if keyword == "struct" && @depth == 1 && name.end_with?("b") && one_in(2)
    @source << "#{keyword} #{"__attribute__((packed))" if @is_packed} #{name} #{base} " \
               "{ #{fields.join(" ")} #{constructor} };\n"
  end

  def nested(name, **options)
    RandomStruct.new(@random, name, @depth + 1, packed: @is_packed, **options).tap { @source << _1.source }
  end

  def member(field)
    return integer(bit_field: true) if one_in(3)

    member = element("#{field}t")
    member = array(member) while one_in(4) && member.sample.numbers.length < 12
    !@is_packed && one_in(8) ? Member.new("__align__(16) #{member.declaration}", member.sample) : member
  end

  def element(name)
    return scalar unless @depth < 2 && one_in(4)

    nested(name).then { |type| Member.new("#{type.name} @", type.sample) }
  end

  def scalar
    return integer unless one_in(3)

    number = @random.rand(-999..999) / 8.0
    Member.new("#{%w[float double].sample(random: @random)} @", Sample.new(number, [["", number]]))
  end

  def integer(bit_field: false)
    type, bits = INTEGERS.to_a.sample(random: @random)
    width = bit_field ? @random.rand(1..bits.abs) : bits.abs
    number = @random.rand(2**width) - (bits.negative? ? 2**(width - 1) : 0)
    Member.new("#{type} @#{" : #{width}" if bit_field}", Sample.new(number, [["", number]]))
  end

  # Only some of its elements are given.
  def array(element)
    length = @random.rand(1..3)
    given = @random.rand(0..length)
    numbers = Array.new(length) { |at| (at < given ? element.sample : element.sample.zeroed).within("[#{at}]") }
    Member.new(element.declaration.sub("@", "@[#{length}]"),
               Sample.new([element.sample.value] * given, numbers.flatten(1)))
  end
end
