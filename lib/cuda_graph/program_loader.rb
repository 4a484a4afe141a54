# frozen_string_literal: true

require_relative "preflight"
require_relative "program_input"

module CudaGraph
  # Makes programs, and gives the preflight's warnings.
  module ProgramLoader
    class << self
      def compile(source, name, device, **settings)
        load(ProgramInput.from_source(source, name, **settings), device) { nil }
      end

      def load_file(path, sm_count, device, **settings)
        Keywords.check_counts(sm_count:) unless sm_count.nil?
        check_no_settings(path, settings) unless ProgramInput.source?(path)
        input = ProgramInput.from_file(path, **settings)
        load(input, device) { |index| compare(path, sm_count, Device.new(index)) if sm_count }
      end

      private

      def load(input, device)
        index = DeviceChoice.index(device)
        Native.program_load(input, index) do |*verdict|
          preflight = Preflight.__send__(:new, *verdict)
          warn "cuda_graph: #{preflight}" unless preflight.checked?
          yield index
        end
      end

      def check_no_settings(path, settings)
        given = settings.keys.find { |key| settings[key] != ProgramInput::DEFAULTS[key] }
        raise ArgumentError, "#{given}: is only for a .cu file, and #{path} is compiled already" if given
      end

      def compare(path, expected, device)
        return if device.sm_count == expected

        found = device.sm_count ? "#{device.name} has #{device.sm_count}" : "the count of #{device.name} cannot be read"
        warn "cuda_graph: #{path} was tuned for #{expected} multiprocessors, but #{found}; loading it all the same"
      end
    end
  end
  private_constant :ProgramLoader
end
