# frozen_string_literal: true

module Ringprof
  # Has the Ruby programs that this one starts record into its session. They need no server and no
  # secret: this process's exporter ships their samples.
  module Subprocesses
    SAMPLING = %w[app tags rate profile labels depth unwinder sidecar].freeze

    class << self
      def follow(settings)
        return if @earlier || !Native.session

        if boot_file.match?(/\s/)
          return Ringprof.complain("subprocesses are not profiled: RUBYOPT can't name #{boot_file}, which has a blank")
        end

        variables = variables_for(settings)
        @earlier = variables.to_h { |name, _| [name, ENV.fetch(name, nil)] }
        ENV.update(variables)
      end

      def leave
        @earlier&.each { |name, value| ENV[name] = value }
        @earlier = nil
      end

      private

      def boot_file
        extension = $LOADED_FEATURES.find { |path| File.basename(path).match?(/\Aringprof_\d+_\d+\.so\z/) }
        File.join(File.dirname(extension), 'ringprof_boot.rb')
      end

      def variables_for(settings)
        settings.to_h.slice(*SAMPLING).transform_keys { |name| "RINGPROF_#{name.upcase}" }.merge(
          'RINGPROF_SESSION' => Native.session, 'RUBYOPT' => "-r#{boot_file} #{ENV.fetch('RUBYOPT', '')}".strip
        )
      end
    end
  end
  private_constant :Subprocesses
end
