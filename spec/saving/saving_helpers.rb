# frozen_string_literal: true

require "json"
require "zlib"

# A folder for each example, and the safetensors format written out by hand.
module SavingHelpers
  def self.included(group)
    group.let(:folder) { Dir.mktmpdir("saving") }
    group.let(:path) { File.join(folder, "file.safetensors") }
    group.after { FileUtils.rm_rf(folder) }
  end

  # A saved graph of format 1, which every release must open. The spec that saves the sample made it.
  FIXTURE = File.join(__dir__, "format_1.safetensors")

  module_function

  def container(header, data = "") = JSON.generate(header).b.then { |text| [text.bytesize].pack("Q<") + text + data.b }

  # `tensors` has a dtype, a shape and bytes for each name.
  def pack_tensors(tensors, metadata = nil)
    data = String.new
    header = tensors.transform_values do |dtype, shape, bytes|
      { dtype:, shape:, data_offsets: [data.bytesize, (data << bytes.b).bytesize] }
    end
    container({ "__metadata__" => metadata, **header }.compact, data)
  end

  # A saved graph whose tensors and metadata the block has changed, with a checksum that matches.
  def resealed(bytes)
    tensors, metadata = unpack_tensors(bytes)
    contents = tensors.transform_values(&:last).except("checksum")
    yield contents, metadata
    tensors = contents.merge("checksum" => "\0" * 4).transform_values { |data| ["U8", [data.bytesize], data] }
    body = pack_tensors(tensors, metadata)[...-4]
    body + [Zlib.crc32(body)].pack("V")
  end

  # What {pack_tensors} takes.
  def unpack_tensors(bytes)
    length = bytes.unpack1("Q<")
    header = JSON.parse(bytes.byteslice(8, length))
    metadata = header.delete("__metadata__")
    tensors = header.sort_by { |_, tensor| tensor["data_offsets"] }.to_h.transform_values do |tensor|
      first, last = tensor["data_offsets"]
      [tensor["dtype"], tensor["shape"], bytes.byteslice(8 + length + first, last - first)]
    end
    [tensors, metadata]
  end
end
