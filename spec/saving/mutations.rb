# frozen_string_literal: true

require_relative "saving_helpers"

# Random changes to the fixture.
class Mutations
  NUMBERS = [-1, 0, 1, 2, 3, 7, 8, 9, 64, 65, 1025, 2**18, 2**31, 2**32, 2**40, 2**62, 2**63, (2**64) - 1].freeze

  def initialize(random)
    @random = random
    @whole = File.binread(SavingHelpers::FIXTURE)
  end

  # As a disk or a transfer would. Half of the changes are in the header.
  def damaged = spoiled(@whole, pick([8 + @whole.unpack1("Q<"), @whole.bytesize]))

  # With a checksum that matches, so that it reaches the checks behind that.
  def forged
    SavingHelpers.resealed(@whole) do |tensors|
      name = pick(tensors.keys)
      case @random.rand(10)
      when 0 then tensors[name] = spoiled(tensors[name], tensors[name].bytesize)
      when 1 then tensors["graph"] = shuffled(tensors["graph"].lines).join
      when 2, 3 then tensors["graph"] = replaced(tensors["graph"], /"\w+"/) { |words| pick(words) }
      else tensors["graph"] = replaced(tensors["graph"], /(?<=[\[,:])\d+/) { pick(NUMBERS).to_s }
      end
    end
  end

  private

  def pick(choices) = choices.sample(random: @random)

  def spoiled(bytes, within)
    at = @random.rand(within)
    case @random.rand(4)
    when 0 then bytes[0, at]
    when 1 then bytes.dup.insert(at, @random.bytes(@random.rand(1..8)))
    else bytes.dup.tap { |copy| copy.setbyte(at, copy.getbyte(at) ^ @random.rand(1..255)) }
    end
  end

  # One line is dropped, repeated elsewhere or moved.
  def shuffled(lines)
    from, to = Array.new(2) { @random.rand(lines.length - 1) }
    pick([-> { lines.delete_at(from) }, -> { lines.insert(to, lines[from]) },
          -> { lines.insert(to, lines.delete_at(from)) }]).call
    lines
  end

  def replaced(text, pattern)
    matches = text.scan(pattern)
    chosen = @random.rand(matches.length)
    text.gsub(pattern).with_index { |match, index| index == chosen ? yield(matches) : match }
  end
end
