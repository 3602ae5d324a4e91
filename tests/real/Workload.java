import java.io.BufferedReader;
import java.io.InputStreamReader;

/** Does what each line of its input names, and answers with a line. */
public class Workload {
	static class Gate {
	}

	static class Broken {
		static int value = Integer.parseInt("none");
	}

	static void contend() throws InterruptedException {
		Gate gate = new Gate();
		Thread rival = new Thread(() -> {
			synchronized (gate) {
				gate.notify();
			}
		}, "rival");

		rival.setDaemon(true);
		synchronized (gate) {
			rival.start();
			do
				Thread.sleep(1);
			while (rival.getState() != Thread.State.BLOCKED);
			gate.wait(600000);
		}
		rival.join();
	}

	static void initialise() {
		for (int attempt = 0; attempt < 2; attempt++) {
			try {
				Broken.value++;
			} catch (LinkageError expected) {
				continue;
			}
		}
	}

	public static void main(String[] arguments) throws Exception {
		BufferedReader input = new BufferedReader(new InputStreamReader(System.in));

		System.out.println("ready");
		for (String command; (command = input.readLine()) != null;) {
			switch (command) {
			case "collect" -> System.gc();
			case "contend" -> contend();
			case "initialise" -> initialise();
			default -> throw new IllegalArgumentException(command);
			}
			System.out.println("done");
		}
	}
}
