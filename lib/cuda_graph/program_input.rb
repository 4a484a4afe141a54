# frozen_string_literal: true

module CudaGraph
  # What a program is made from, as the extension takes it: kind, name, contents, options and headers. The kind of
  # source is its compiler.
  module ProgramInput
    KINDS = { ".cu" => :source, ".ptx" => :ptx, ".cubin" => :binary, ".fatbin" => :binary }.freeze
    DEFAULTS = { options: [], headers: {}, compiler: :nvrtc }.freeze
    # How each compiler is told the folder of a file. Under nvcc, a program there named `vector` must not hide <vector>.
    FOLDER_OPTIONS = { nvrtc: "--include-path", nvcc: "-iquote" }.freeze
    MAX_TEXT_BYTES = 64 << 20
    MAX_BINARY_BYTES = 1 << 30

    class << self
      def from_source(source, name, options:, headers:, compiler:)
        check_settings(options, headers, compiler)
        bytes = [source, *headers.values].grep(String).sum(&:bytesize)
        check_size(headers.empty? ? "the source" : "the source with its headers", bytes, MAX_TEXT_BYTES)
        [compiler, name, narrow(source), options, headers.map { |header, text| [header, narrow(text)] }]
      end

      # The keywords are for a `.cu` file.
      def from_file(path, options:, headers:, compiler:)
        check_settings(options, headers, compiler)
        case kind(path)
        when :ptx then [:ptx, path, text(path), [], []]
        when :binary then [:binary, path, read(path, "rb", MAX_BINARY_BYTES), [], []]
        else
          options = [*options, "#{FOLDER_OPTIONS[compiler]}=#{folder_of(path)}"]
          from_source(text(path), path, options:, headers:, compiler:)
        end
      end

      def source?(path) = kind(path) == :source

      private

      def check_settings(options, headers, compiler)
        raise TypeError, "options: must be an Array of Strings, not #{options.class}" unless options.is_a?(Array)
        raise TypeError, "headers: must be a Hash of names and texts, not #{headers.class}" unless headers.is_a?(Hash)
        return if FOLDER_OPTIONS.key?(compiler)

        raise ArgumentError, "compiler: must be :nvrtc or :nvcc, not #{compiler.inspect}"
      end

      def kind(path)
        KINDS.fetch(File.extname(path.b).downcase) do
          raise ArgumentError, "cannot load #{path}: the file's name must end in .cu, .ptx, .cubin or .fatbin"
        end
      end

      # As bytes, since the path and the working directory need not share an encoding.
      def folder_of(path) = File.dirname(File.absolute_path?(path) ? path.b : File.join(Dir.pwd.b, path.b))

      # Without a byte order mark, bytes that are not UTF-8 stay as they are.
      def text(path)
        read(path, "rb:BOM|UTF-8", MAX_TEXT_BYTES).encode(Encoding::UTF_8, universal_newline: true, invalid: :replace)
      end

      # A pipe or a device has no size, so the limit is applied to what is read as well.
      def read(path, mode, limit)
        File.open(path, mode) do |file|
          check_size(path, file.size, limit)
          bytes = String.new
          check_size(path, (bytes << file.readpartial(1 << 20)).bytesize, limit) until file.eof?
          bytes.force_encoding(file.external_encoding)
        end
      end

      def check_size(what, bytes, limit)
        return if bytes <= limit

        raise ArgumentError, "#{what} has #{bytes} bytes, over the limit of #{limit >> 20} MiB; split it into " \
                             "programs, and pass large tables in Buffers"
      end

      def narrow(text)
        return text if !text.is_a?(String) || text.encoding.ascii_compatible?

        text.encode(Encoding::UTF_8, invalid: :replace, undef: :replace)
      end
    end
  end
  private_constant :ProgramInput
end
