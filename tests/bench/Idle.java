/** Says that it is running, and waits for its input to end. */
public class Idle {
    public static void main(String[] arguments) throws java.io.IOException {
        System.out.println("ready");
        System.in.read();
    }
}
