# frozen_string_literal: true

require_relative 'json_text'

module Ringprof
  # Makes the Ruby programs that this one starts record into its session. They need no server and no
  # secret: this process's exporter ships their samples.
  module Subprocesses
    SAMPLING = %w[app tags rate profile labels depth unwinder sidecar].freeze

    class << self
      # Returns nil, or the reason why subprocesses can't be profiled.
      def follow(settings)
        return if @earlier || !Native.session

        if boot_file.match?(/\s/) && boot_file.include?(':')
          return "subprocesses are not profiled: #{boot_file} has both a blank and a colon"
        end

        variables = variables_for(settings)
        @earlier = variables.to_h { |name, _| [name, ENV.fetch(name, nil)] }
        ENV.update(variables)
        nil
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
        sampling = settings.to_h.slice(*SAMPLING)
        sampling['depth'] ||= settings.to_h['sdk-default:depth'] if variable_unset?('RINGPROF_DEPTH')
        # Under `ringprof run` the extension is the command's, which may be older than this gem.
        sampling['tags'] = JsonText.object(Native.start_tags) if Native.respond_to?(:start_tags)
        sampling.transform_keys { |name| "RINGPROF_#{name.upcase}" }.merge(hooks, 'RINGPROF_SESSION' => Native.session)
      end

      # Like the collector, treats a variable that holds only blanks and quotes as unset.
      def variable_unset?(name)
        ENV.fetch(name, '').b.delete("\"' \t\r\n").empty?
      end

      # The variables that make Ruby load the boot file. For a path with a blank, see shadow/rbconfig.rb.
      def hooks
        return { 'RUBYOPT' => put_first("-r#{boot_file}", 'RUBYOPT', ' ') } unless boot_file.match?(/\s/)

        { 'RUBYOPT' => put_first('-rrbconfig', 'RUBYOPT', ' '),
          'RUBYLIB' => put_first(File.join(File.dirname(boot_file), 'shadow'), 'RUBYLIB', ':') }
      end

      def put_first(item, variable, separator)
        [item, ENV.fetch(variable, '')].reject(&:empty?).join(separator)
      end
    end
  end
  private_constant :Subprocesses
end
